swav_module(model
  PUBLIC swav::config swav::distributed swav::ops swav::state)
