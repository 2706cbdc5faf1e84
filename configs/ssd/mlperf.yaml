# SSD300 as in NVIDIA's entry to MLPerf 0.5; set model.init and data.targets.
# Published mAP on COCO's val2017: 21.2. For LARC, add optim.larc.trust=0.02 optim.larc.clip=true.
output: runs/ssd/mlperf
augment:
  crops: [{size: 300, stretch: true}]
  jitter: 1
  brightness: 0.125
  contrast: 0.5
  saturation: 0.5
  hue: 0
  grayscale: 0
  blur: 0
  std: [0.229, 0.224, 0.225]
model: {arch: resnet34, batch_norm_images: 32}
method: {name: supervised, head: ssd, extra_norm: false, validate_every: 5 epochs}
optim: {lr: 0.01, lr_scaling: linear, reference_batch: 128, weight_decay: 5.0e-4, larc: null}
schedule: {name: step, warmup: 300 steps, start_lr: 0, milestones: [43 epochs, 54 epochs]}
train: {batch_size: 128, length: 65 epochs}
