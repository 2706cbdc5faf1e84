# SwAV's linear evaluation; set model.init. Published top-1 from the 800-epoch run: 75.3.
base: ../supervised.yaml
output: runs/imagenet/linear
data: {view: center}
model: {freeze_backbone: true}
method: {classifier_std: 0.01}
optim: {lr: 0.3, lr_scaling: none, weight_decay: 1.0e-6}
schedule: {name: cosine, warmup: 0 epochs, final_lr: 0, by_epoch: true}
train: {length: 100 epochs}
