swav_module(model
  PUBLIC swav::config swav::dist swav::ops swav::state)
