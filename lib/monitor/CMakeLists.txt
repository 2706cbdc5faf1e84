swav_module(monitor
  PUBLIC swav::config swav::eval swav::methods swav::state)
