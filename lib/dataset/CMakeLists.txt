swav_module(dataset PUBLIC swav::image PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml)
