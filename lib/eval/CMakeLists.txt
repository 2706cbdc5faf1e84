swav_module(eval
  PUBLIC swav::data swav::device swav::dist swav::model)
