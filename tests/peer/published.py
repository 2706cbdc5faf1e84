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

MODELS = ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small")
VIEW = ("--image-size", 224, "--resize", 256)
MOST_PHOTOS = 16


def compare(name, photos, folder):
    weights = f"hf:{name}"
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
    else:
        model = ClassToken(transformers.AutoModel.from_pretrained(name))
    transform = create_transform(224, crop_pct=224 / 256, interpolation="bilinear")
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
