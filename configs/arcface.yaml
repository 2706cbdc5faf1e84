# Identities from aligned 112-pixel images, with ArcFace's optimiser. Set method.pairs to validate.
augment:
  crops: [{size: 112, count: 1, scale: [1.0, 1.0]}]
  ratio: [1.0, 1.0]
  jitter: 0
  grayscale: 0
  blur: 0
model: {stem: imagenet_no_pool, hidden_dim: 0, feature_dim: 512}
method: {name: supervised, head: arcface}
optim: {lr: 0.1, weight_decay: 5.0e-4, larc: null, clip_gradients: 5}
schedule: {warmup: 1 epoch, final_lr: 0}
train: {batch_size: 512, length: 20 epochs}
