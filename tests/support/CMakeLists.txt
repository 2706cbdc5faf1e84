swav_module(test_support SOURCES process.cpp scratch.cpp PUBLIC swav::base)
set_source_files_properties(scratch.cpp PROPERTIES COMPILE_DEFINITIONS
  "SWAV_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";SWAV_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")

swav_module(thread_ranks SOURCES thread_ranks.cpp PUBLIC swav::torch)

# For tests that run the executable.
swav_module(tiny_run SOURCES recording.cpp tiny_run.cpp tiny_tasks.cpp
  PUBLIC swav::checkpoint swav::test_support
  PRIVATE swav::loader swav::tasks Catch2::Catch2)
add_dependencies(swav_tiny_run swav-train)
