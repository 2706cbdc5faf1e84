swav_module(formats
  PUBLIC swav::storage swav::torch)
