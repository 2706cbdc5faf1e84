"""The view of an image that the program gives a model."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional


def pixels_of(image: Any) -> torch.Tensor:
    """uint8 [3, height, width]."""
    if isinstance(image, str | os.PathLike):
        from PIL import Image

        with Image.open(image) as opened:
            return pixels_of(opened)
    if hasattr(image, "getexif"):
        from PIL import ImageOps

        upright = ImageOps.exif_transpose(image).convert("RGB")
        flat = torch.frombuffer(bytearray(upright.tobytes()), dtype=torch.uint8)
        return flat.view(upright.height, upright.width, 3).permute(2, 0, 1)
    pixels = image if isinstance(image, torch.Tensor) else torch.tensor(image.copy()).movedim(-1, 0)
    if pixels.dtype != torch.uint8 or pixels.dim() != 3 or len(pixels) != 3:
        raise ValueError(
            "an image must be a path, a PIL image, a uint8 array [height, width, 3] or a uint8 "
            f"tensor [3, height, width], got {image.dtype} {list(image.shape)}"
        )
    return pixels


@dataclass(frozen=True)
class Preprocess:
    """Resizes an image's short side, cuts out its middle square and normalises that."""

    image_size: int
    resize: int
    mean: list[float]
    std: list[float]

    def __call__(self, image: Any) -> torch.Tensor:
        pixels = pixels_of(image)
        sides = [self.resize * side // min(pixels.shape[1:]) for side in pixels.shape[1:]]
        pixels = functional.interpolate(pixels[None], sides, mode="bilinear", antialias=True)[0]
        for dim, side in enumerate(sides, 1):
            pixels = pixels.narrow(dim, round((side - self.image_size) / 2), self.image_size)
        mean, std = (torch.tensor(levels).view(-1, 1, 1) for levels in (self.mean, self.std))
        return ((pixels / 255 - mean) / std).contiguous()
