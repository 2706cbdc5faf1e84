# libswav-cuda.so, which the program loads where there is a GPU.
include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
include(${PROJECT_SOURCE_DIR}/kernels/cuda/sources.cmake)

add_library(cuda_kernels OBJECT ${cuda_kernel_sources})
set_target_properties(cuda_kernels PROPERTIES UNITY_BUILD OFF)
target_include_directories(cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR})
# Under SWAV_WERROR, a kernel that spills registers or uses local memory fails the build.
target_compile_options(cuda_kernels PRIVATE -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)

add_library(swav-cuda MODULE nccl.cpp part.cpp)
target_compile_definitions(swav-cuda PRIVATE USE_C10D_NCCL)
target_include_directories(swav-cuda PRIVATE ${PROJECT_SOURCE_DIR}/lib ${PROJECT_SOURCE_DIR})
target_link_libraries(swav-cuda PRIVATE cuda_kernels swav::torch_cuda)

# It has no search path: all that it needs is loaded before it, by LibTorch.
set_target_properties(cuda_kernels swav-cuda PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
  SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS swav-cuda DESTINATION lib/swav-train)
