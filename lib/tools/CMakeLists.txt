swav_module(tools
  PUBLIC swav::train
  PRIVATE nlohmann_json::nlohmann_json)
