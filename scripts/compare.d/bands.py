"""Times tifffile with torchvision on two crops of each 13-band tile in a folder."""

import json
import sys
import time
from pathlib import Path

import tifffile
import torch
from torchvision.transforms import v2

torch.set_num_threads(1)
scale = v2.Normalize([2000] * 13, [1000] * 13)
crop = v2.Compose([v2.RandomResizedCrop(64, (0.3, 1)), v2.RandomHorizontalFlip()])
files = 4 * sorted(Path(sys.argv[1]).glob("*.tif"))
start = time.perf_counter()
for file in files:
    image = scale(torch.from_numpy(tifffile.imread(file).astype("float32")).permute(2, 0, 1))
    crops = [crop(image), crop(image)]
print(json.dumps({"images_per_second": len(files) / (time.perf_counter() - start)}))
