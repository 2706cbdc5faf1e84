swav_module(tasks
  PUBLIC swav::config swav::eval swav::model
  PRIVATE swav::device swav::ops)
