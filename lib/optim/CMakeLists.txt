swav_module(optim
  PUBLIC swav::config swav::distributed swav::ops swav::state)
