# Highway compiles each CPU body for the baseline, AVX2, AVX-512, and AVX-512 with bfloat16.
add_library(swav::highway INTERFACE IMPORTED GLOBAL)
target_link_libraries(swav::highway INTERFACE hwy::hwy)
target_compile_definitions(swav::highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_SPR|HWY_AVX10_2)")

set(CMAKE_UNITY_BUILD OFF)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set(convolvers product.cpp bf16/convolve.cpp bf16/filter_gradient.cpp
    fp32/bodies.cpp fp32/panels.cpp)
  list(TRANSFORM convolvers PREPEND convolution/)
endif()
swav_module(cpu_kernels
  SOURCES cpu/bodies.cpp convolution/choice.cpp ${convolvers}
  PRIVATE swav::highway)

add_subdirectory(image)
