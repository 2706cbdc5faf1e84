# Highway compiles each CPU body for the baseline, AVX2, AVX-512, and AVX-512 with bfloat16. On ARM it
# has NEON alone: the bodies keep vectors in arrays, which SVE's cannot be.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set(disabled "HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_SPR|HWY_AVX10_2")
  set(convolvers product.cpp bf16/convolve.cpp bf16/filter_gradient.cpp
    fp32/bodies.cpp fp32/panels.cpp)
  list(TRANSFORM convolvers PREPEND convolution/)
else()
  set(disabled "HWY_ALL_SVE|HWY_NEON|HWY_NEON_BF16")
endif()
add_library(swav::highway INTERFACE IMPORTED GLOBAL)
target_link_libraries(swav::highway INTERFACE hwy::hwy)
target_compile_definitions(swav::highway INTERFACE "HWY_DISABLED_TARGETS=(${disabled})")

set(CMAKE_UNITY_BUILD OFF)
swav_module(cpu_kernels
  SOURCES cpu/bodies.cpp convolution/choice.cpp ${convolvers}
  PRIVATE swav::highway)

add_subdirectory(image)
