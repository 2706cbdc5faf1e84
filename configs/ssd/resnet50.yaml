# NVIDIA's SSD300 v1.1; set model.init and data.targets. Published mAP on COCO's val2017: about 27.
base: mlperf.yaml
output: runs/ssd/resnet50
model: {arch: resnet50}
method: {extra_norm: true}
optim: {lr: 2.6e-3, reference_batch: 32, decay_norm_and_bias: false}
