swav_module(report
  PUBLIC swav::features
  PRIVATE swav::train nlohmann_json::nlohmann_json)
