swav_module(model PUBLIC swav::checkpoint swav::distributed swav::image swav::ops
  PRIVATE swav::hub)
