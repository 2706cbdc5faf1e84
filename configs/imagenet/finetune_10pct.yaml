# SwAV's fine-tuning on 10% of the labels; set model.init.
base: ../supervised.yaml
output: runs/imagenet/finetune_10pct
data: {view: center}
method: {label_share: 0.1}
optim: {lr: 0.01, lr_multipliers: {fc: 20}, lr_scaling: none, weight_decay: 0}
schedule: {warmup: 0 epochs, milestones: [12 epochs, 16 epochs], factor: 0.2}
train: {length: 20 epochs}
