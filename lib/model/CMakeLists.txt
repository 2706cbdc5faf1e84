swav_module(model PUBLIC swav::checkpoint swav::image swav::ops
  PRIVATE nlohmann_json::nlohmann_json)
