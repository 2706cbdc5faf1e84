swav_module(tools
  PUBLIC swav::train
  PRIVATE swav::hub)
