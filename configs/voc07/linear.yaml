# VOC07 on frozen features; set model.init, and data.path and method.validation to trainval.txt and
# test.txt in ImageSets/Main. SwAV's published 88.9 mAP is from linear SVMs; this is logistic.
output: runs/voc07/linear
augment:
  crops: [{size: 224, stretch: true, scale: [1.0, 1.0]}]
  ratio: [1.0, 1.0]
  flip: 0
  jitter: 0
  grayscale: 0
  blur: 0
model: {freeze_backbone: true}
method: {name: supervised, head: multilabel, validate_every: 30 epochs}
optim: {name: adamw, lr: 3.0e-3, weight_decay: 0.01, decay_norm_and_bias: false, larc: null}
schedule: {warmup: 1 epochs, final_lr: 0}
train: {batch_size: 64, length: 30 epochs}
