# A small-image ResNet whose features follow its classes' names, as in ViCo.
output: runs/word_vectors
augment:
  crops: [{size: 32, scale: [0.6, 1.0]}]
  jitter: 0
  grayscale: 0
  blur: 0
model: {arch: resnet18, stem: small}
method: {name: supervised, word_vectors: glove.txt}
optim: {lr: 1.0, weight_decay: 1.0e-4, larc: {trust: 0.001, clip: false}}
schedule: {warmup: 5 epochs, final_lr: 0}
train: {batch_size: 128, length: 100 epochs}
