# What the CUDA 13 build needs. It runs on drivers from 580 on.
channels: [conda-forge, nodefaults]
dependencies:
  - libtorch=2.10.0=cuda130_mkl*
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-libraries-dev
  - cuda-nvtx-dev
  - cuda-nvrtc-dev
  - nccl=2.29 # as LibTorch was compiled with
  - libopencv=4.13=headless*
  - libjpeg-turbo=3
  - libpng=1.6
  - libtiff=4
  - libhwy=1
  - cli11=2.7
  - yaml-cpp=0.8
  - fmt=12
  - nlohmann_json=3.12
  - xxhash=0.8
  - libutf8proc=2
  - libcurl=8
  - pugixml=1
  - gxx_linux-64=14
  - cmake=4
  - ninja=1.13
  - mold=2
  - ccache=4
