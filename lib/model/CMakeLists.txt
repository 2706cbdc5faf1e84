swav_module(model PUBLIC swav::checkpoint swav::image swav::ops
  PRIVATE swav::hub)
