swav_module(device
  PUBLIC swav::config swav::data swav::dist swav::torch
  PRIVATE swav::ops)
