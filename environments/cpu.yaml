# What the CPU build needs.
channels: [conda-forge, nodefaults]
dependencies:
  - libtorch=2.10.0=cpu_mkl*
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
  - unearth # It downloads the source of GDCM.
  - zlib=1
  - openjpeg=2
  - expat=2
  - catch2=3
  - gxx_linux-64=14
  - cmake=4
  - ninja=1.13
  - mold=2
  - ccache=4
  - patchelf
