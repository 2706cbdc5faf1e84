# DeepCluster-v2 at a batch of 256, with the learning rates of SwAV's recipe for that batch.
output: runs/deepcluster_v2
method:
  name: deepcluster_v2
  prototypes: [3000, 3000, 3000]
