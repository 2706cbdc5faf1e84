swav_module(tools
  PUBLIC swav::train
  PRIVATE swav::hub nlohmann_json::nlohmann_json)
