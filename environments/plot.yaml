# What scripts/plot-knn needs.
channels: [conda-forge, nodefaults]
dependencies:
  - matplotlib-base=3
