# at::parallel_for is inline OpenMP, and would run on one thread without the compiler's flag.
find_package(OpenMP REQUIRED COMPONENTS CXX)

swav_module(ops
  PUBLIC swav::torch
  PRIVATE swav::base swav::cpu_kernels swav::gpu OpenMP::OpenMP_CXX)
