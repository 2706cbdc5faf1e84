swav_module(optim
  SOURCES loss_scale.cpp muon.cpp optimiser.cpp options.cpp schedule.cpp
  PUBLIC swav::config swav::dist swav::ops swav::state)
