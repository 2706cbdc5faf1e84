# DINO's ViT-S/16 for 100 epochs, as in its authors' defaults. It is meant for a million images.
output: runs/dino
augment:
  brightness: 0.4
  contrast: 0.4
  saturation: 0.2
  hue: 0.1
  std: [0.229, 0.224, 0.225]
  crops:
    - {size: 224, scale: [0.4, 1.0], blur: 1}
    - {size: 224, scale: [0.4, 1.0], blur: 0.1, solarize: 0.2}
    - {size: 96, count: 8, scale: [0.05, 0.4]}
model: {arch: vit_small, feature_dim: 256, position_offset: 0.1, position_antialias: false}
method: {name: dino, prototypes: 65536, targets: centering, momentum: 0.996, drop_path: [0, 0.1]}
optim:
  name: adamw
  larc: null
  lr: 0.0005
  lr_scaling: linear
  weight_decay: 0.04
  final_weight_decay: 0.4
  decay_norm_and_bias: false
  clip_gradients: 3
schedule: {warmup: 10 epochs, final_lr: 0.000001}
train: {batch_size: 512, length: 100 epochs}
