# What compiles the wheel's kernels for a torch with CUDA 12.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version=12.8
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - cuda-cuobjdump
  - cuda-nvdisasm
