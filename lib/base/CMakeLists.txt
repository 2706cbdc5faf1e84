swav_module(base
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE swav::xxhash swav::iconv swav::utf8proc)
