"""Times anomalib's PatchCore on ResNet-18, without its trainer and without start-up."""

import json
import sys
import time
from pathlib import Path

import torch
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from torchvision import io
from torchvision.transforms.v2 import functional

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def batches(folder: Path) -> list[torch.Tensor]:
    images = [io.decode_image(str(file), "RGB") for file in sorted(folder.iterdir())]
    pixels = torch.stack([functional.resize(image, [256, 256]) for image in images]) / 255
    return list(functional.normalize(pixels, MEAN, STD).split(8))


@torch.no_grad()  # type: ignore[untyped-decorator]
def main() -> None:
    good, new = map(Path, sys.argv[1:])
    model = PatchcoreModel(layers=["layer2", "layer3"], backbone="resnet18.a1_in1k")
    model.train().feature_extractor.eval()
    start = time.perf_counter()
    for batch in batches(good):
        model(batch)
    model.subsample_embedding(0.1)
    fitted = time.perf_counter()
    for batch in batches(new):
        model.eval()(batch)
    print(json.dumps({"fit": fitted - start, "predict": time.perf_counter() - fitted}))


if __name__ == "__main__":
    main()
