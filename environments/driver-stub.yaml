# A driver library with no card behind it, for scripts/check cuda-build.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version=13.0
  - cuda-driver-dev_linux-64
