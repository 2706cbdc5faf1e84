swav_module(methods
  PUBLIC swav::config swav::data swav::dist swav::model swav::state
  PRIVATE swav::device swav::eval swav::ops swav::tasks)
