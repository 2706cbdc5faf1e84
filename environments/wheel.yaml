# What builds the wheel: a compiler for glibc 2.28, and the tools.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  - hatchling
  - unearth
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake=4
  - ninja=1.13
  - mold=2
  - ccache=4
  - patchelf
