cmake_minimum_required(VERSION 3.25)
project(swav-train VERSION 0.1.0 LANGUAGES CXX)

option(SWAV_PROGRAM "Build the program" ON)
option(SWAV_CUDA "Build libswav-cuda.so, with the CUDA kernels and NCCL" OFF)
option(SWAV_TESTS "Build the tests" OFF)
option(SWAV_WERROR "Treat warnings as errors" OFF)
set(SWAV_SANITIZE "" CACHE STRING "Sanitizers for the whole build, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/torch.cmake)
if(SWAV_CUDA)
  add_subdirectory(lib/gpu/cuda)
endif()
if(NOT SWAV_PROGRAM)
  return()
endif()

include(cmake/dependencies.cmake)
include(cmake/module.cmake)

# A module uses only modules listed before it.
set(modules
  lib/base
  lib/storage
  kernels
  lib/config
  lib/launch
  lib/remote
  lib/image
  lib/dataset
  lib/loader
  lib/hub
  lib/gpu
  lib/distributed
  lib/state
  lib/ops
  lib/device
  lib/optim
  lib/formats
  lib/checkpoint
  lib/nn
  lib/weights
  lib/model
  lib/eval
  lib/outputs
  lib/embed
  lib/predict
  lib/curate
  lib/export
  lib/methods
  lib/tasks
  lib/fit
  lib/monitor
  lib/train
  lib/score
  lib/quantise
  lib/report
  lib/init
  apps/swav-train)
foreach(module IN LISTS modules)
  add_subdirectory(${module})
endforeach()

# These have no inner loop of their own, and compile faster so. Not -O0: the whole program would get
# their slow copies of std::string's functions.
if(NOT SWAV_SANITIZE)
  foreach(glue IN ITEMS config launch hub distributed checkpoint nn weights model outputs embed
      predict fit curate export monitor train score quantise report init)
    target_compile_options(swav_${glue} PRIVATE -O1)
  endforeach()
  target_compile_options(swav-train PRIVATE -O1)
endif()

# All that the program runs.
add_library(swav::commands INTERFACE IMPORTED GLOBAL)
target_link_libraries(swav::commands INTERFACE
  swav::curate swav::export swav::fit swav::init swav::quantise swav::report swav::score)

include(cmake/install.cmake)

if(SWAV_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
