swav_module(dist
  SOURCES
    backend_channel.cpp cpus.cpp gloo.cpp gradient_averager.cpp group.cpp launch.cpp network.cpp
    options.cpp placement.cpp rendezvous.cpp roll.cpp signals.cpp slurm.cpp socket.cpp
    supervisor.cpp watchdog.cpp world.cpp
  PUBLIC swav::base swav::config swav::torch)

# Searched last, so Gloo's own headers win where they are installed.
set_source_files_properties(gloo.cpp PROPERTIES
  COMPILE_DEFINITIONS USE_C10D_GLOO
  COMPILE_OPTIONS "-idirafter;${CMAKE_CURRENT_SOURCE_DIR}/gloo_declarations")

if(SWAV_CUDA)
  find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 REQUIRED)  # A wheel has only the latter.
  add_library(swav::nccl INTERFACE IMPORTED GLOBAL)
  target_include_directories(swav::nccl INTERFACE ${NCCL_INCLUDE_DIR})
  target_link_libraries(swav::nccl INTERFACE ${NCCL_LIBRARY} swav::cuda)
  target_sources(swav_dist PRIVATE nccl.cpp)
  target_link_libraries(swav_dist PRIVATE swav::nccl)
  set_source_files_properties(nccl.cpp PROPERTIES COMPILE_DEFINITIONS USE_C10D_NCCL)
else()
  target_sources(swav_dist PRIVATE no_nccl.cpp)
endif()
