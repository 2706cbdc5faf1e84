swav_module(device
  PUBLIC swav::config swav::loader swav::distributed swav::torch
  PRIVATE swav::ops ${CMAKE_DL_LIBS})
