base: base.yaml
output: runs/cifar10/15min/deepcluster_v2
augment: {start_small: {until: 4940 steps}}
method: {name: deepcluster_v2, prototypes: [300, 1000], kmeans_rounds: 5}
train: {length: 5200 steps}
