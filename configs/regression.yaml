# Regression on the columns of the table in data.path, with Adam under clipping LARC.
output: runs/regression
augment:
  crops: [{size: 224, stretch: true, scale: [1.0, 1.0]}]
  ratio: [1.0, 1.0]
  jitter: 0
  grayscale: 0
  blur: 0
model: {arch: resnet18}
method: {name: supervised, head: regression}
optim: {name: adam, lr: 1.0e-3, weight_decay: 0, larc: {trust: 0.02, clip: true}}
schedule: {warmup: 1 epochs, final_lr: 0}
train: {batch_size: 32, length: 30 epochs}
