swav_module(eval
  PUBLIC swav::loader swav::device swav::distributed swav::model)
