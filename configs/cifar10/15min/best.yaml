# The best that we have found for that time. On crops this small a fourth stage would see a 1x1 map,
# so its cost goes to width, and each image gives four crops to compare.
base: simclr.yaml
output: runs/cifar10/15min/best
augment:
  crops: [{size: 24, count: 4, scale: [0.25, 1.0]}]
  start_small: {until: 4560 steps}
  jitter_strength: 0.3
model: {stages: 3, width: 48, hidden_dim: 1024}
optim: {lr: 1.2}
schedule: {name: polynomial}
train: {batch_size: 128, length: 4800 steps}
monitor: {knn: {every: 7 minutes}}
