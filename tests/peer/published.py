"""Compares `swav-train embed` with timm on published weights, which it downloads."""

import sys
import tempfile
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from program import embed, features_of
from timm.data import create_transform

MODELS = ("resnet18.a1_in1k", "resnet50.a1_in1k")
MOST_PHOTOS = 16


def compare(name, photos, folder):
    weights = hf_hub_download(f"timm/{name}", "model.safetensors")
    model = timm.create_model(name, pretrained=True, num_classes=0)
    transform = create_transform(224, crop_pct=224 / 256, interpolation="bilinear")
    got, rows = embed(weights, photos, folder / "out")
    cosine = torch.cosine_similarity(got, features_of(model, rows, transform)).min().item()

    # With nothing to resize, both get the same pixels.
    squares = folder / "squares"
    squares.mkdir(exist_ok=True)
    for index, row in enumerate(rows):
        Image.open(row["path"]).convert("RGB").resize((256, 256)).save(squares / f"{index}.png")
    got, rows = embed(weights, squares, folder / "out")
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
