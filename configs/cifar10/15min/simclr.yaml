base: base.yaml
output: runs/cifar10/15min/simclr
augment: {start_small: {until: 5220 steps}}
method: {name: simclr, temperature: 0.2}
train: {length: 5500 steps}
