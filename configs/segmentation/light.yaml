# A small feature pyramid on a ResNet-18, which suits a CPU; set model.init and data.targets.
output: runs/segmentation/light
augment:
  crops: [{size: 224, scale: [0.15, 0.45]}]
  ratio: [0.9, 1.1]
  jitter_strength: 0.2
  grayscale: 0
  blur: 0
model: {arch: resnet18}
method: {name: supervised, head: segmentation, class_balance: 0.3}
optim:
  name: adamw
  lr: 3.5e-4
  lr_multipliers: {classifier: 5}
  weight_decay: 0.05
  decay_norm_and_bias: false
  larc: null
schedule: {warmup: 200 steps, final_lr: 0}
train: {batch_size: 8, length: 100 epochs}
