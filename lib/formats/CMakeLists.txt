swav_module(formats
  PUBLIC swav::base swav::torch)
