swav_module(config
  PUBLIC swav::base
  PRIVATE yaml-cpp::yaml-cpp)
