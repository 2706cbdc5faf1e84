# What compiles the wheel's kernels for a torch with CUDA 13.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - cuda-cuobjdump
  - cuda-nvdisasm
