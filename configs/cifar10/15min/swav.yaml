base: base.yaml
output: runs/cifar10/15min/swav
augment:
  crops:
    - {size: 24, count: 2, scale: [0.25, 1.0]}
    - {size: 18, count: 2, scale: [0.1, 0.4]}
  start_small: {until: 3230 steps}
method: {name: swav, prototypes: 1000, epsilon: 0.02, sinkhorn_iterations: 10, freeze_prototypes: 0 steps}
optim: {lr_multipliers: {prototypes: 8}}
train: {length: 3400 steps}
