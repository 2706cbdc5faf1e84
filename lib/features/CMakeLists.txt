swav_module(features
  PUBLIC swav::checkpoint swav::eval swav::tasks)
