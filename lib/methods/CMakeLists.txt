swav_module(methods
  PUBLIC swav::config swav::loader swav::distributed swav::model swav::state
  PRIVATE swav::device swav::eval swav::ops swav::tasks)
