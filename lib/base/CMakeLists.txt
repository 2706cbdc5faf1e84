swav_module(base
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE swav::xxhash swav::iconv swav::utf8proc)
