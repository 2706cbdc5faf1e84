# The oldest libstdc++ that the wheel runs on, to link against.
channels: [conda-forge, nodefaults]
dependencies:
  - libstdcxx-ng=7.5
