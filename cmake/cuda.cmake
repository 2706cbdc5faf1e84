# Enables nvcc, and defines swav::torch_cuda.

# Without a list from the user, build for the visible cards, or else for every usual one.
if(NOT TORCH_CUDA_ARCH_LIST AND NOT "$ENV{TORCH_CUDA_ARCH_LIST}" STREQUAL "")
  set(TORCH_CUDA_ARCH_LIST "$ENV{TORCH_CUDA_ARCH_LIST}")
elseif(NOT TORCH_CUDA_ARCH_LIST)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE cards RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" cards "${cards}")
  if(failed OR NOT cards)
    set(cards 7.5 8.0 8.6 8.9 9.0)
  endif()
  list(REMOVE_DUPLICATES cards)
  list(SORT cards COMPARE NATURAL)
  set(TORCH_CUDA_ARCH_LIST "${cards}+PTX")  # The driver compiles the PTX for later cards.
endif()
set(TORCH_CUDA_ARCH_LIST "${TORCH_CUDA_ARCH_LIST}" CACHE STRING "Such as 8.0;9.0+PTX" FORCE)

set(CMAKE_CUDA_ARCHITECTURES "")
string(REPLACE " " ";" architectures "${TORCH_CUDA_ARCH_LIST}")
foreach(architecture ${architectures})
  if(NOT architecture MATCHES "^([0-9]+)\\.([0-9][af]?)(\\+PTX)?$")
    message(FATAL_ERROR "TORCH_CUDA_ARCH_LIST has '${architecture}'; write it as 8.0;9.0+PTX")
  elseif(CMAKE_MATCH_3)
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
  else()
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real)
  endif()
endforeach()

set(CMAKE_CUDA_STANDARD 17)  # CMake knows nvcc's C++20 only from 3.25.2.
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)  # the one that LibTorch has loaded
enable_language(CUDA)

# pip puts the NCCL that goes with a PyTorch beside it, with the headers of CUDA's other libraries.
file(GLOB pip_headers ${TORCH_ROOT}/../nvidia/*/include)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${pip_headers} ${TORCH_ROOT}/include NO_CMAKE_PATH REQUIRED)
find_library(TORCH_CUDA_LIBRARY torch_cuda PATHS ${TORCH_ROOT}/lib NO_DEFAULT_PATH)
if(NOT TORCH_CUDA_LIBRARY)
  message(FATAL_ERROR "The LibTorch in ${TORCH_ROOT} has no CUDA. Name another in CMAKE_PREFIX_PATH.")
endif()

add_library(swav::torch_cuda INTERFACE IMPORTED)
target_include_directories(swav::torch_cuda INTERFACE
  ${NCCL_INCLUDE_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${pip_headers})
target_link_libraries(swav::torch_cuda INTERFACE
  ${TORCH_CUDA_LIBRARY} ${TORCH_ROOT}/lib/libc10_cuda.so swav::torch)
