"""The view of an image that the program gives a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .decoding import bands_of, rgb_of


def resize_bytes(pixels: Tensor, height: int, width: int) -> Tensor:
    """Down first, as the program rounds that pass first."""
    for sides in (height, pixels.shape[2]), (height, width):
        pixels = functional.interpolate(pixels[None], sides, mode="bilinear", antialias=True)[0]
    return pixels


def area_filter(length: int, resized: int) -> Tensor:
    """[resized, length]: by area where it shrinks, and bilinear where it enlarges."""
    step = length / resized
    apart = ((torch.arange(resized)[:, None] + 0.5) * step - torch.arange(length) - 0.5).abs()
    weights = (max(step, 1) / 2 + 0.5 - apart).clamp(0, 1)
    return weights / weights.sum(1, keepdim=True)


def resize_bands(values: Tensor, height: int, width: int) -> Tensor:
    return area_filter(values.shape[1], height) @ values @ area_filter(values.shape[2], width).T


@dataclass(frozen=True)
class Preprocess:
    """A model's preprocessing record. Calling it turns an image into that model's input."""

    view: str
    image_size: int
    resize: int
    mean: list[float]
    std: list[float]
    bands: list[int] | None
    no_data: float | None
    value_range: Sequence[float]
    alpha: str
    extra_bands: str
    apply_scale: bool
    tile: int
    dense_view: Sequence[
        float
    ]  # a segmenter's zoom, area, width and height, and the unit of a side
    windows: Sequence[Sequence[float]] = ()  # the level and the width of each band of a CT image
    z_score: bool = False

    def __call__(self, image: Any) -> Tensor:
        mean, std = (torch.tensor(levels).view(-1, 1, 1) for levels in (self.mean, self.std))
        if self.bands is None:
            pixels = rgb_of(image, self).contiguous()
            pixels = self.cut(resize_bytes(pixels, *self.sides(*pixels.shape[1:])))
            return ((pixels / 255 - mean) / std).contiguous()
        values = bands_of(image, [0] if self.windows else self.bands)
        is_missing = ~values.isfinite()
        if self.no_data is not None:
            is_missing |= values == self.no_data
        if self.windows:
            levels, widths = torch.tensor(self.windows)[self.bands].T[..., None, None]
            values = values.clamp(levels - widths / 2, levels + widths / 2)
        if self.z_score:
            known = values.double().masked_fill(is_missing, torch.nan)
            known = known - known.nanmean((1, 2), keepdim=True)
            values = (
                (known / known.square().nanmean((1, 2), keepdim=True).sqrt()).nan_to_num().float()
            )
        values = ((values - mean) / std).masked_fill(is_missing, 0)
        return self.cut(resize_bands(values, *self.sides(*values.shape[1:]))).contiguous()

    def sides(self, height: int, width: int) -> list[int]:
        if self.dense_view:
            zoom, area, fixed_width, fixed_height, unit = self.dense_view
            zoom = zoom or (area / height / width) ** 0.5
            seen = (fixed_height, fixed_width) if fixed_width else (height * zoom, width * zoom)
            return [max(int(side / unit + 0.5), 1) * int(unit) for side in seen]
        if self.view == "whole":
            return [self.image_size] * 2
        return [self.resize * side // min(height, width) for side in (height, width)]

    def cut(self, pixels: Tensor) -> Tensor:
        for dim, side in enumerate([] if self.dense_view else pixels.shape[1:], 1):
            pixels = pixels.narrow(dim, round((side - self.image_size) / 2), self.image_size)
        return pixels
