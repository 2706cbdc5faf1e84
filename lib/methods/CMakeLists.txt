swav_module(methods PUBLIC swav::eval PRIVATE nlohmann_json::nlohmann_json)
