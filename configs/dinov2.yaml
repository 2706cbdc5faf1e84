# DINOv2's default recipe, here for a ViT-S/14. It is meant for a million images or more.
base: dino.yaml
output: runs/dinov2
augment:
  crops:
    - {size: 224, scale: [0.32, 1.0], blur: 1}
    - {size: 224, scale: [0.32, 1.0], blur: 0.1, solarize: 0.2}
    - {size: 98, count: 8, scale: [0.05, 0.32]}
model: {patch_size: 14, layer_scale: true}
method:
  learn_gains: true
  freeze_prototypes: 1250 steps
  teacher_temperature: 0.07
  temperature_warmup: 37500 steps
  momentum: 0.992
  ibot_weight: 1
  koleo_weight: 0.1
  drop_path: [0.3, 0.3]
optim:
  lr: 0.004
  lr_scaling: sqrt
  reference_batch: 1024
  layer_decay: 0.9
  lr_multipliers: {patch_embed: 0.2}
schedule: {warmup: 12500 steps}
train: {batch_size: 1024, length: 125000 steps}
