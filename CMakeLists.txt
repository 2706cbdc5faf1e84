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
  kernels
  lib/config
  lib/image
  lib/dataset
  lib/loader
  lib/launch
  lib/hub
  lib/gpu
  lib/distributed
  lib/state
  lib/ops
  lib/device
  lib/optim
  lib/formats
  lib/checkpoint
  lib/model
  lib/eval
  lib/methods
  lib/monitor
  lib/train
  lib/tools
  apps/swav-train)
foreach(module IN LISTS modules)
  add_subdirectory(${module})
endforeach()

include(cmake/install.cmake)

if(SWAV_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
