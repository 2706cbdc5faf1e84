"""Runs the swav-train named by $SWAV_TRAIN."""

import csv
import json
import os
import subprocess

import numpy as np
import torch
from PIL import Image


def swav_train(*arguments, status=0, wants_output=False):
    """Its messages, with any output first if that is wanted; or with --json, its result."""
    command = [os.environ["SWAV_TRAIN"], *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != status:
        raise AssertionError(result.stderr)
    if wants_output:
        return result.stdout + result.stderr
    return json.loads(result.stdout) if "--json" in command and not status else result.stderr


def embed(source, images, folder, *flags):
    swav_train("embed", source, images, "-o", folder, *flags)
    with open(folder / "images.csv", newline="") as file:
        return torch.from_numpy(np.load(folder / "features.npy")), list(csv.DictReader(file))


@torch.no_grad()
def features_of(model, rows, transform):
    pictures = [transform(Image.open(row["path"]).convert("RGB")) for row in rows]
    return model.eval()(torch.stack(pictures))
