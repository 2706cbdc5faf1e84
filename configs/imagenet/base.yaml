# What the published ImageNet recipes for a batch of 4,096 share. Add train.micro_batch on few GPUs.
data: {view: center}
model: {batch_norm_images: 512}
optim: {lr: 4.8}
schedule: {warmup: 10 epochs, start_lr: 0.3, final_lr: 0.0048}
train: {batch_size: 4096}
