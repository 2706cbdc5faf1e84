# For 15 minutes on 2 CPU cores. Small crops allow more steps, which is worth more here than their
# detail; the last steps grow them to a size at which the backbone scores better.
base: ../base.yaml
augment:
  crops: [{size: 24, count: 2, scale: [0.25, 1.0]}]
  start_small: {factor: 0.67}
optim: {name: muon, nesterov: true, lr: 0.6, larc: {trust: 0.035, norm_and_bias: false}}
monitor: {knn: {every: 4 minutes}}
