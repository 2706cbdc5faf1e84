"""Compares `swav-train embed` with timm and transformers on weights that it downloads."""

import sys
import tempfile
from pathlib import Path

import timm
import torch
import transformers
from PIL import Image
from program import embed, features_of
from timm.data import create_transform
from vit_test import ClassToken

MODELS = (
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "timm/convnext_atto.d2_in1k",
    "timm/convnext_tiny.fb_in22k_ft_in1k",
    "timm/mobilenetv3_large_100.ra_in1k",
    "timm/efficientnet_b0.ra_in1k",
    "facebook/dinov2-small",
    "facebook/dinov2-base",
    "facebook/vit-mae-base",
    "google/siglip-base-patch16-224",
)
VIEW = ("--image-size", 224, "--resize", 256)
MOST_PHOTOS = 8


class Pooled(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        return self.model(pixels).pooler_output


def in_its_library(name):
    if name.startswith("timm/"):
        return timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
    if "siglip" in name:
        return Pooled(transformers.SiglipVisionModel.from_pretrained(name))
    # MAE would drop most patches. It still shuffles them, which the class token cannot tell.
    options = {"mask_ratio": 0.0} if "mae" in name else {}
    return ClassToken(transformers.AutoModel.from_pretrained(name, **options))


def compare(name, photos, folder):
    weights, model = f"hf:{name}", in_its_library(name)
    levels = {"mean": [0.5] * 3, "std": [0.5] * 3} if "siglip" in name else {}
    transform = create_transform(224, crop_pct=224 / 256, interpolation="bilinear", **levels)
    got, rows = embed(weights, photos, folder / "out", *VIEW)
    cosine = torch.cosine_similarity(got, features_of(model, rows, transform)).min().item()

    # With nothing to resize, both get the same pixels.
    squares = folder / "squares"
    squares.mkdir(exist_ok=True)
    for index, row in enumerate(rows):
        Image.open(row["path"]).convert("RGB").resize((256, 256)).save(squares / f"{index}.png")
    got, rows = embed(weights, squares, folder / "out", *VIEW)
    error = (got - features_of(model, rows, transform)).abs().max().item()
    print(f"{name}: least cosine on photos {cosine:.5f}, largest error on equal pixels {error:.1e}")
    return cosine > 0.99 and error < 1e-4


def main(photos):
    files = sorted(file for file in Path(photos).resolve().rglob("*") if file.is_file())
    with tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "photos.txt")
        listing.write_text("".join(f"{file}\n" for file in files[:MOST_PHOTOS]))
        results = [compare(name, listing, Path(scratch)) for name in MODELS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
