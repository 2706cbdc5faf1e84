"""Segmentation and SSD in PyTorch, under swav-train's names. As a program, it times their steps."""

import argparse
import json
import math
import statistics
import time
from itertools import product
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models, ops

SIDES, STEPS = (38, 19, 10, 5, 3, 1), (8, 16, 32, 64, 100, 300)
SIZES, RATIOS = (21, 45, 99, 153, 207, 261, 315), ([2], [2, 3], [2, 3], [2, 3], [2], [2])


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int, pad: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, pad, bias=False), nn.BatchNorm2d(outputs)]


class Backbone(nn.Module):  # type: ignore[misc]
    def __init__(self, stages: int) -> None:
        super().__init__()
        resnet = models.resnet18()
        self.conv1, self.bn1, self.stages = resnet.conv1, resnet.bn1, stages
        for stage in range(1, stages + 1):
            self.add_module(f"layer{stage}", resnet.get_submodule(f"layer{stage}"))

    def maps(self, x: Tensor) -> list[Tensor]:
        maps = [functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)]
        for stage in range(1, self.stages + 1):
            maps.append(self.get_submodule(f"layer{stage}")(maps[-1]))
        return maps[1:]


class Pyramid(nn.Module):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(
            nn.Sequential(*conv_norm(64 << stage, 64, 1, 1, 0)) for stage in range(4)
        )
        self.mix = nn.Sequential(*conv_norm(64, 64, 3, 1, 1), nn.ReLU(inplace=True))
        self.output = nn.Conv2d(64, classes, 1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        x = self.lateral[3](maps[3])
        for stage in (2, 1, 0):
            larger = functional.interpolate(x, maps[stage].shape[2:], mode="bilinear")
            x = self.lateral[stage](maps[stage]) + larger
        logits: Tensor = self.output(self.mix(x.relu()))
        return logits


class Segmenter(Backbone):
    def __init__(self, classes: int) -> None:
        super().__init__(4)
        self.classifier = Pyramid(classes)

    def forward(self, x: Tensor) -> Tensor:
        coarse = self.classifier(self.maps(x)).float()
        logits: Tensor = functional.interpolate(coarse, x.shape[2:], mode="bilinear")
        return logits

    def loss(self, x: Tensor, masks: Tensor) -> Tensor:
        return functional.cross_entropy(self(x), masks, ignore_index=255)


def default_boxes() -> Tensor:
    rows = []
    for level, side in enumerate(SIDES):
        size, between = SIZES[level], math.sqrt(SIZES[level] * SIZES[level + 1])
        shapes: list[tuple[float, float]] = [(size, size), (between, between)]
        for root in map(math.sqrt, RATIOS[level]):
            shapes += [(size * root, size / root), (size / root, size * root)]
        for shape, y, x in product(shapes, range(side), range(side)):
            rows.append([(x + 0.5) * STEPS[level], (y + 0.5) * STEPS[level], *shape])
    return (torch.tensor(rows) / 300).clamp(0, 1)


class Ssd(Backbone):
    """SSD300 v1.1 on a ResNet-18."""

    def __init__(self, classes: int) -> None:
        super().__init__(3)
        for name in ("conv1", "downsample.0"):
            convolution = self.get_submodule(f"layer3.0.{name}")
            assert isinstance(convolution, nn.Conv2d)
            convolution.stride = (1, 1)
        channels = [256, 512, 512, 256, 256, 256]
        self.additional_blocks = nn.ModuleList(
            nn.Sequential(
                *conv_norm(channels[i], width, 1, 1, 0),
                nn.ReLU(inplace=True),
                *conv_norm(width, channels[i + 1], 3, *((2, 1) if i < 3 else (1, 0))),
                nn.ReLU(inplace=True),
            )
            for i, width in enumerate((256, 256, 128, 128, 128))
        )
        self.loc, self.conf = (
            nn.ModuleList(
                nn.Conv2d(inputs, values * (2 + 2 * len(ratios)), 3, padding=1)
                for inputs, ratios in zip(channels, RATIOS, strict=True)
            )
            for values in (4, classes + 1)
        )
        self.logits, self.defaults = classes + 1, default_boxes()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.maps(x)[-1:]
        for block in self.additional_blocks:
            maps.append(block(maps[-1]))

        def joined(heads: nn.ModuleList, values: int) -> Tensor:
            pairs = zip(heads, maps, strict=True)
            return torch.cat([h(m).reshape(len(x), values, -1) for h, m in pairs], 2).float()

        return joined(self.loc, 4), joined(self.conf, self.logits)

    def encode(self, corners: Tensor, labels: Tensor) -> Tensor:
        """[5, default boxes]: the offsets, and the class with 0 for background."""
        defaults = self.defaults.double()
        if len(corners) == 0:
            return torch.zeros(5, len(defaults))
        overlaps = ops.box_iou(corners.double(), ops.box_convert(defaults, "cxcywh", "xyxy"))
        best, owners = overlaps.max(0)
        for number, claim in enumerate(overlaps.argmax(1)):
            best[claim], owners[claim] = 1, number
        own = ops.box_convert(corners, "xyxy", "cxcywh")[owners]
        shift = 10 * (own[:, :2] - defaults[:, :2]) / defaults[:, 2:]
        growth = 5 * (own[:, 2:] / defaults[:, 2:]).log()
        return torch.cat(
            [shift, growth, ((labels[owners] + 1) * (best > 0.5))[:, None]], 1
        ).T.float()

    def loss(self, x: Tensor, coded: Tensor) -> Tensor:
        offsets, logits = self(x)
        is_positive = coded[:, 4] > 0
        positives = is_positive.sum(1)
        confidence_loss = functional.cross_entropy(logits, coded[:, 4].long(), reduction="none")
        location_loss = functional.smooth_l1_loss(offsets, coded[:, :4], reduction="none").sum(1)
        ranks = confidence_loss.detach().masked_fill(is_positive, -1).argsort(1, True).argsort(1)
        is_mined = (ranks < 3 * positives[:, None]) & ~is_positive
        sums = (location_loss * is_positive + confidence_loss * (is_positive | is_mined)).sum(1)
        mean: Tensor = (sums / positives.clamp_min(1)).mean()
        return mean

    def detect(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One image's corners, scores and classes, the best first."""
        offsets, logits = (each[0].T for each in self(x[None]))
        middles = self.defaults[:, :2] + offsets[:, :2] / 10 * self.defaults[:, 2:]
        sizes = self.defaults[:, 2:] * (offsets[:, 2:] / 5).exp()
        top, places = logits.softmax(1)[:, 1:].topk(200, 0)
        is_likely = top > 0.05
        corners = torch.cat([middles - sizes / 2, middles + sizes / 2], 1)[places[is_likely]]
        scores, classes = top[is_likely], is_likely.nonzero()[:, 1]
        kept = ops.batched_nms(corners, scores, classes, 0.5)[:200]
        return corners[kept], scores[kept], classes[kept]


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("head", choices=["segmentation", "ssd"])
    cli.add_argument("--classes", type=int, default=11)
    cli.add_argument("--precision", choices=["auto", "fp32"], default="auto")
    cli.add_argument("--batch", type=int, default=8)
    args = cli.parse_args()
    model: Segmenter | Ssd
    if args.head == "ssd":
        model, size = Ssd(args.classes), 300
        coded = model.encode(torch.tensor([[0.2, 0.2, 0.6, 0.7]]), torch.tensor([0]))
        targets = coded.repeat(args.batch, 1, 1)
    else:
        model, size = Segmenter(args.classes), 224
        targets = torch.randint(args.classes, (args.batch, size, size))
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    pixels = torch.randint(256, (args.batch, size, size, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    uses_bf16 = args.precision == "auto" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    rates = []
    for _ in range(10):
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, uses_bf16):
            loss = model.loss((pixels - 120.0) / 60, targets)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        rates.append(args.batch / (time.perf_counter() - start))
    print(json.dumps({"images_per_second": statistics.median(rates[3:])}))


if __name__ == "__main__":
    main()
