"""From a path, a PIL image, an array or a tensor to the samples that the program would read."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

LEAST_LIGHT = 3 * 192  # red, green and blue together
GDAL_METADATA = 42112


def lay_on(paper: int, colours: Tensor, alpha: Tensor, opaque: int = 255) -> Tensor:
    share = alpha.int()
    return ((colours * share + paper * (opaque - share) + opaque // 2) // opaque).byte()


def flatten(colours: Tensor, alpha: Tensor) -> Tensor:
    """On white, unless all that is visible would vanish there."""
    most = int(alpha.max())
    is_light = most > 0 and bool((colours.sum(0)[alpha > most // 2] >= LEAST_LIGHT).all())
    return lay_on(0 if is_light else 255, colours, alpha, 1 if most == 1 else 255)


def drop(colours: Tensor, alpha: Tensor) -> Tensor:
    """The stored colours, unless the only picture is in the alpha."""
    if alpha.min() == alpha.max() or (colours != colours[:, :1, :1]).any():
        return colours
    return lay_on(255 if colours[:, 0, 0].sum() < 3 * 128 else 0, colours, alpha)


def refuse_unreadable(image: Any, record: Any) -> None:
    """Pillow reads only a part of some files, and does not say so."""
    problem = None
    tags = getattr(image, "tag_v2", {})
    is_deep = image.mode.startswith(("I", "F"))
    layout = str(getattr(image, "tile", "")) + str(tags.get(258, ""))
    if not is_deep and (";16" in layout or "(16," in layout):
        problem = None if list(record.value_range) == [0, 65535] else "16-bit colour"
    elif is_deep and record.apply_scale and 'role="scale"' in tags.get(GDAL_METADATA, ""):
        problem = "a declared scale"
    elif tags and record.extra_bands == "refuse" and has_further_page(image):
        problem = "further pages"
    if problem:
        raise ValueError(
            f"Pillow would not give this image's {problem}; pass its values as an array, or use "
            "`swav-train embed` or `predict`"
        )


def has_further_page(image: Any) -> bool:
    if image.tell() > 0 or image.n_frames == 1:
        return False
    area = image.width * image.height
    image.seek(1)
    is_page = 3 * image.width * image.height > area
    image.seek(0)
    return bool(is_page)


def samples_of_picture(image: Any) -> Tensor:
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):
        mode, dtype = "F", torch.float32
    else:
        mode, dtype = "RGBA" if upright.has_transparency_data else "RGB", torch.uint8
    flat = torch.frombuffer(bytearray(upright.convert(mode).tobytes()), dtype=dtype)
    return flat.view(upright.height, upright.width, -1).movedim(-1, 0)


def samples_of_array(image: Any) -> Tensor:
    """uint8 or float32 [bands, height, width], from a tensor like that or an array of pixels."""
    if hasattr(image, "astype") and image.ndim in (2, 3):
        values = image.astype("uint8" if image.dtype == "uint8" else "float32")
        image = torch.atleast_3d(torch.from_numpy(values)).movedim(-1, 0)
    if not isinstance(image, Tensor) or image.dim() != 3:
        raise ValueError(
            "an image must be an array [height, width, bands] or a tensor [bands, height, width], "
            "or for an RGB model a path or a PIL image"
        )
    return image if image.dtype == torch.uint8 else image.float()


def to_bytes(samples: Tensor, value_range: Sequence[float]) -> Tensor:
    if not value_range:
        raise ValueError(
            "this model takes 8-bit colour; for 16-bit or float images, load it with the values "
            "of black and white, such as value_range=[0, 4095]"
        )
    low, high = value_range
    return (
        ((samples.double() - low) * (255 / (high - low))).nan_to_num().clamp(0, 255).round().byte()
    )


def rgb_of(image: Any, record: Any) -> Tensor:
    """uint8 [3, height, width], by a Preprocess's rules."""
    if isinstance(image, str | os.PathLike):
        from PIL import Image

        with Image.open(image) as opened:
            return rgb_of(opened, record)
    if hasattr(image, "getexif"):
        refuse_unreadable(image, record)
        samples = samples_of_picture(image)
    else:
        samples = samples_of_array(image)
    if samples.dtype == torch.uint8 and len(samples) == 4:
        return (flatten if record.alpha == "flatten" else drop)(samples[:3], samples[3])
    if len(samples) not in (1, 3):
        raise ValueError(f"this model takes grey, RGB or 8-bit RGBA, got {len(samples)} bands")
    if samples.dtype != torch.uint8:
        samples = to_bytes(samples, record.value_range)
    return samples.expand(3, -1, -1)


def bands_of(image: Any, bands: list[int]) -> Tensor:
    """float32 [bands, height, width]."""
    samples = samples_of_array(image)
    if len(samples) <= max(bands):
        raise ValueError(f"this model reads the bands {bands}; give it all of a file's")
    return samples[bands].float()
