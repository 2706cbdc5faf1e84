# Defines swav::torch, the CPU half of LibTorch, and TORCH_ROOT. LibTorch's own package would link
# the CUDA half too, and ask for a toolkit.
find_path(Torch_DIR TorchConfig.cmake PATH_SUFFIXES share/cmake/Torch Torch REQUIRED)
cmake_path(SET TORCH_ROOT NORMALIZE ${Torch_DIR}/../../..)
block()
  include(${Torch_DIR}/TorchConfigVersion.cmake)
  if(PACKAGE_VERSION VERSION_LESS 2.10)
    message(FATAL_ERROR "The LibTorch in ${TORCH_ROOT} is ${PACKAGE_VERSION}; 2.10 is the oldest that works.")
  endif()
endblock()

add_library(swav::torch INTERFACE IMPORTED)
target_include_directories(swav::torch INTERFACE
  ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)
# Sources include <ATen/core/Tensor.h> and one <ATen/ops/...> header for each function they call,
# which compiles four times as fast as <ATen/ATen.h>.
target_compile_definitions(swav::torch INTERFACE AT_PER_OPERATOR_HEADERS USE_DISTRIBUTED)
target_link_libraries(swav::torch INTERFACE
  ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)
# It finds its own dependencies at run time, beside itself.
target_link_options(swav::torch INTERFACE LINKER:--allow-shlib-undefined)
