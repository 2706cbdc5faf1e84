# SimCLR at a batch of 256: two full-size crops, with SwAV's learning rates for that batch.
output: runs/simclr
augment:
  crops: [{size: 224, count: 2, scale: [0.08, 1.0]}]
method:
  name: simclr
schedule:
  warmup: 10 epochs
