swav_module(formats
  PUBLIC swav::base swav::torch
  PRIVATE swav::miniz nlohmann_json::nlohmann_json)
