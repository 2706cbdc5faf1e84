# Published linear top-1: 72.7.
base: ../swav.yaml
output: runs/imagenet/swav_200ep_batch256
data: {view: center}
method: {freeze_prototypes: 5005 steps}
