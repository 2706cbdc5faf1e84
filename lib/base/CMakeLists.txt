swav_module(base
  SOURCES counter.cpp files.cpp hash.cpp input_file.cpp log.cpp percent.cpp random.cpp text.cpp
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE swav::xxhash swav::iconv)
