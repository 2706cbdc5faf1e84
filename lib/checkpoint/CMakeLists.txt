swav_module(checkpoint
  PUBLIC swav::base swav::config swav::dist swav::state
  PRIVATE nlohmann_json::nlohmann_json)
