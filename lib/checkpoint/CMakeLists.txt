swav_module(checkpoint
  PUBLIC swav::formats swav::config swav::distributed swav::state)
