# DeepLab-v2 as in FADA's source-only stage, on GTA5 or Cityscapes; set model.init and data.targets.
# Unlike FADA, it draws images evenly, not by class, and resizes them bilinearly.
output: runs/segmentation/deeplab_v2
augment:
  crops: [{size: 720, width: 1280, stretch: true, scale: [1.0, 1.0]}]
  ratio: [1.0, 1.0]
  flip: 0
  jitter: 0
  grayscale: 0
  blur: 0
  std: [0.229, 0.224, 0.225]
model: {arch: resnet101, norm: frozen}
method: {name: supervised, head: segmentation, decoder: deeplab, view: [1024, 512]}
optim: {lr: 5.0e-4, lr_multipliers: {classifier: 10}, weight_decay: 5.0e-4, larc: null}
schedule: {name: polynomial, warmup: 0 steps, power: 0.9, horizon: 31250 steps}
train: {batch_size: 8, length: 20000 steps}
