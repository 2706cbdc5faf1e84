swav_module(optim
  PUBLIC swav::config swav::dist swav::ops swav::state)
