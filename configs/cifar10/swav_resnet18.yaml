# For a GPU: ResNet-18 for 200 epochs, with the settings of lightly's CIFAR-10 benchmark.
# Published kNN top-1 there: 84.2.
base: base.yaml
output: runs/cifar10/swav_resnet18
augment:
  crops: [{size: 32, count: 2, scale: [0.14, 1.0]}]
model: {arch: resnet18, width: 64, stem: small}
method: {name: swav, prototypes: 512, freeze_prototypes: 0 steps}
optim: {name: adam, lr: 0.004, larc: null}
schedule: {warmup: 0 steps}
train: {batch_size: 512, length: 200 epochs, log_every: 5 epochs}
monitor:
  knn: {every: 50 epochs, neighbours: 200, temperature: 0.1}
