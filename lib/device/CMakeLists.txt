swav_module(device
  SOURCES arena.cpp feed.cpp hardware.cpp memory.cpp upload.cpp
  PUBLIC swav::config swav::data swav::dist swav::torch
  PRIVATE swav::ops)
if(SWAV_CUDA)
  target_sources(swav_device PRIVATE gpu_cuda.cpp)
  target_link_libraries(swav_device PRIVATE swav::nccl)
else()
  target_sources(swav_device PRIVATE gpu_none.cpp)
endif()
