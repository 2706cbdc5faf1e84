"""The view of an image that the program gives a model."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional


def drawn(image: Any) -> Any:
    """An image whose only picture is its alpha, as its colour on white, or on black if light."""
    from PIL import Image

    *colour, alpha = image.getextrema()
    if alpha[0] == alpha[1] or any(least != most for least, most in colour):
        return image
    paper = "black" if sum(least for least, _ in colour) > 3 * 128 - 1 else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, paper), image)


def pixels_of(image: Any) -> torch.Tensor:
    """uint8 [3, height, width]."""
    if isinstance(image, str | os.PathLike):
        from PIL import Image

        with Image.open(image) as opened:
            return pixels_of(opened)
    if hasattr(image, "getexif"):
        from PIL import ImageOps

        if image.mode.startswith(("I", "F")):
            raise ValueError(
                f"this model takes 8-bit colour, and Pillow would clip an image of mode "
                f"{image.mode}; scale it to uint8, or use `swav-train embed` or `predict`"
            )
        upright = ImageOps.exif_transpose(image)
        if upright.has_transparency_data:
            upright = drawn(upright.convert("RGBA"))
        upright = upright.convert("RGB")
        flat = torch.frombuffer(bytearray(upright.tobytes()), dtype=torch.uint8)
        return flat.view(upright.height, upright.width, 3).permute(2, 0, 1)
    pixels = image if isinstance(image, torch.Tensor) else torch.tensor(image.copy()).movedim(-1, 0)
    if pixels.dtype != torch.uint8 or pixels.dim() != 3 or len(pixels) != 3:
        raise ValueError(
            "an image must be a path, a PIL image, a uint8 array [height, width, 3] or a uint8 "
            f"tensor [3, height, width], got {image.dtype} {list(image.shape)}"
        )
    return pixels


def bands_of(image: Any, bands: list[int]) -> torch.Tensor:
    """float32 [bands, height, width]."""
    if hasattr(image, "astype") and image.ndim in (2, 3):
        image = torch.atleast_3d(torch.from_numpy(image.astype("float32"))).movedim(-1, 0)
    if not isinstance(image, torch.Tensor) or image.dim() != 3 or len(image) <= max(bands):
        raise ValueError(
            f"this model reads the bands {bands}; give it all of a file's, as an array "
            "[height, width, bands] or a tensor [bands, height, width]"
        )
    return image[bands].float()


@dataclass(frozen=True)
class Preprocess:
    """Resizes and normalises an image, and cuts out its middle unless the model sees it whole."""

    image_size: int
    resize: int
    mean: list[float]
    std: list[float]
    stretch: bool = False
    bands: list[int] | None = None
    no_data: float | None = None
    dense_view: tuple[float, ...] = ()

    def sides(self, height: int, width: int) -> list[int]:
        if self.dense_view:
            zoom, area, fixed_width, fixed_height = self.dense_view
            if fixed_width:
                return [round(fixed_height), round(fixed_width)]
            zoom = zoom or (area / height / width) ** 0.5
            return [max(int(side * zoom / 32 + 0.5), 1) * 32 for side in (height, width)]
        if self.stretch:
            return [self.image_size] * 2
        return [self.resize * side // min(height, width) for side in (height, width)]

    def __call__(self, image: Any) -> torch.Tensor:
        mean, std = (torch.tensor(levels).view(-1, 1, 1) for levels in (self.mean, self.std))
        if self.bands is None:
            return ((self.view(pixels_of(image)) / 255 - mean) / std).contiguous()
        values = bands_of(image, self.bands)
        is_missing = ~values.isfinite()
        if self.no_data is not None:
            is_missing |= values == self.no_data
        return self.view(((values - mean) / std).masked_fill(is_missing, 0)).contiguous()

    def view(self, pixels: torch.Tensor) -> torch.Tensor:
        sides = self.sides(*pixels.shape[1:])
        pixels = functional.interpolate(pixels[None], sides, mode="bilinear", antialias=True)[0]
        for dim, side in enumerate([] if self.dense_view else sides, 1):
            pixels = pixels.narrow(dim, round((side - self.image_size) / 2), self.image_size)
        return pixels
