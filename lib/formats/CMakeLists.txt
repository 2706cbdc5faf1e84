swav_module(formats
  PUBLIC swav::base swav::torch
  PRIVATE nlohmann_json::nlohmann_json)
