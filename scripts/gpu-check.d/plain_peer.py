"""Times the swav recipe in PyTorch alone, tuned as a careful user would. The last line is JSON.

Only fp16's loss scaling waits for the device. Without Pillow there is no decoder, so the images are
noise that is already on the device, and --augment crops and colours them there, a batch at a time.
"""

import argparse
import json
import math
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MEAN, STD = (0.485, 0.456, 0.406), (0.228, 0.224, 0.225)
GROUPS = ((2, (0.14, 1.0)), (6, (0.05, 0.14)))  # crops of an image, and their share of its area
HEADS = 6


def layer(inputs: int, outputs: int, size: int, stride: int = 1) -> list[Any]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        narrow = [*layer(inputs, width, 1), nn.ReLU(True), *layer(width, width, 3, stride)]
        self.branch = nn.Sequential(*narrow, nn.ReLU(True), *layer(width, 4 * width, 1))
        changes = inputs != 4 * width
        self.shortcut = nn.Sequential(*(layer(inputs, 4 * width, 1, stride) if changes else []))

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def resnet50(width: int) -> Any:
    layers, inputs = [*layer(3, width, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], width
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width << stage, 2 if stage and not block else 1))
            inputs = 4 * width << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width, 1e-6), nn.Linear(width, 3 * width))
        self.projection = nn.Linear(width, width)
        hidden = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
        self.mlp = nn.Sequential(nn.LayerNorm(width, 1e-6), *hidden)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(x).unflatten(2, (3, HEADS, -1)).unbind(2)
        mixed = F.scaled_dot_product_attention(*(each.transpose(1, 2) for each in qkv))
        x = x + self.projection(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Vit(nn.Module):  # type: ignore[misc]
    """It has a table of positions for each size of crop, which spares it the resizing."""

    def __init__(self, width: int, sizes: list[int]) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        tables = {str(size): 0.02 * torch.randn((size // 16) ** 2, width) for size in sizes}
        self.positions = nn.ParameterDict(tables)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(12)))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patches(x).flatten(2).mT + self.positions[str(x.shape[2])]
        tokens = torch.cat([self.token.expand(len(x), -1, -1), patches], 1)
        return self.norm(self.blocks(tokens)[:, 0])


def swapped_loss(scores: Tensor) -> Tensor:
    """`scores` is [crops, images, prototypes], and the first two crops give the codes."""
    codes = (scores[:2].detach() / 0.05).exp()
    for _ in range(3):
        codes = codes / codes.sum(1, keepdim=True)
        codes = codes / codes.sum(2, keepdim=True)
    log_p = (scores / 0.1).log_softmax(2)
    of_other_crops = (log_p.sum(0) - log_p[:2]) / (len(scores) - 1)
    return -(codes * of_other_crops).sum(2).mean()


def larc(weights: list[Tensor], trust: float = 0.001, decay: float = 1e-6) -> None:
    gradients = [weight.grad for weight in weights]
    w_norm, g_norm = (torch.stack(torch._foreach_norm(each)) for each in (weights, gradients))
    factors = torch.where(w_norm * g_norm > 0, trust * w_norm / (g_norm + decay * w_norm + 1e-8), 1)
    torch._foreach_add_(gradients, weights, alpha=decay)
    torch._foreach_mul_(gradients, factors.unbind())


def fastest_type(device: str) -> Any:
    """As swav-train's precision=auto."""
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16
    return torch.bfloat16 if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else torch.float32


class Swav:
    def __init__(self, device: str, backbone: Any, features: int, compiles: bool) -> None:
        self.device, self.type = device, fastest_type(device)
        hidden = [nn.Linear(features, 2048), nn.BatchNorm1d(2048), nn.ReLU(True)]
        self.head = nn.Sequential(*hidden, nn.Linear(2048, 128))
        self.prototypes = nn.Linear(128, 3000, bias=False)
        parts = nn.ModuleList([backbone, self.head, self.prototypes])
        self.weights = list(parts.to(device, memory_format=torch.channels_last).parameters())
        self.backbone = torch.compile(backbone, dynamic=False) if compiles else backbone
        self.optimiser = torch.optim.SGD(self.weights, lr=0.6, momentum=0.9)
        self.scaler = torch.amp.GradScaler(device, enabled=self.type == torch.float16)
        self.mean, self.std = (
            255 * torch.tensor(x, device=device).view(3, 1, 1) for x in (MEAN, STD)
        )

    def step(self, groups: list[Tensor]) -> Tensor:
        """Each group is [crops * images, 3, size, size], from 0 to 255."""
        with torch.no_grad():
            self.prototypes.weight.copy_(F.normalize(self.prototypes.weight))
        inputs = [x.contiguous(memory_format=torch.channels_last) for x in groups]
        with torch.autocast(self.device, self.type, self.type != torch.float32):
            features = torch.cat([self.backbone((x - self.mean) / self.std) for x in inputs])
            embeddings = self.head(features)
        scores = self.prototypes(F.normalize(embeddings.float()))
        loss = swapped_loss(scores.unflatten(0, (sum(count for count, _ in GROUPS), -1)))
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        with torch.no_grad():
            larc(self.weights)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return loss.detach()


def augment(images: Tensor, size: int, scale: tuple[float, float]) -> Tensor:
    """A crop of each image, cheaper than the recipe's: no antialiasing, and hue by a rotation."""

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(len(images), 1, 1, 1, device=images.device).uniform_(low, high)

    def grey(x: Tensor) -> Tensor:
        return 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]

    area, ratio = uniform(*scale), uniform(math.log(3 / 4), math.log(4 / 3)).exp()
    width, height = (area * ratio).sqrt().clamp(max=1), (area / ratio).sqrt().clamp(max=1)
    line = torch.linspace(-1, 1, size, device=images.device)
    columns = uniform(-1, 1).sign() * width * line.view(1, -1, 1) + uniform(-1, 1) * (1 - width)
    rows = height * line.view(-1, 1, 1) + uniform(-1, 1) * (1 - height)
    grid = torch.cat(torch.broadcast_tensors(columns, rows), 3)
    x = F.grid_sample(images, grid, align_corners=True)

    jitters = uniform(0, 1) < 0.8
    x = x * (1 + jitters * uniform(-0.8, 0.8))
    x = x.lerp(grey(x).mean((2, 3), keepdim=True), jitters * uniform(-0.8, 0.8))
    x = x.lerp(grey(x), jitters * uniform(-0.8, 0.8))
    angle = jitters * uniform(-0.4 * math.pi, 0.4 * math.pi)
    rotated = (x.roll(1, 1) - x.roll(-1, 1)) * (angle.sin() / math.sqrt(3))
    x = (x.mean(1, keepdim=True).lerp(x, angle.cos()) + rotated).clamp(0, 255)
    x = torch.where(uniform(0, 1) < 0.2, grey(x), x)

    sigma = torch.where(uniform(0, 1) < 0.5, uniform(0.1, 2), 1e-3)
    blur = (-0.5 * ((line - line.view(-1, 1)) * (size - 1) / 2 / sigma).square()).softmax(3)
    return blur @ x @ blur.mT


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--device", choices=["cpu", "cuda"], required=True)
    cli.add_argument("--arch", choices=["resnet50", "vit_small"], required=True)
    cli.add_argument("--crops", type=int, nargs=2, required=True, help="their two sizes")
    for name in ("batch", "width", "images", "image-size", "laps", "lap-steps"):
        cli.add_argument(f"--{name}", type=int, required=True)
    cli.add_argument("--augment", action="store_true", help="new crops for every step")
    cli.add_argument("--compile", action="store_true")
    args = cli.parse_args()
    torch.set_num_threads(1)  # as swav-train is given
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if args.device == "cuda" else "highest")
    features = args.width * (32 if args.arch == "resnet50" else HEADS)
    backbone = resnet50(args.width) if args.arch == "resnet50" else Vit(features, args.crops)
    swav = Swav(args.device, backbone, features, args.compile)
    shape = (args.images, 3, args.image_size, args.image_size)
    images = torch.randint(256, shape, dtype=torch.uint8, device=args.device)

    def next_crops() -> list[Tensor]:
        batch = images[torch.randint(len(images), (args.batch,), device=args.device)].float()
        return [
            augment(batch.repeat(count, 1, 1, 1), size, scale)
            for size, (count, scale) in zip(args.crops, GROUPS, strict=True)
        ]

    fixed = [x.to(torch.uint8, memory_format=torch.channels_last) for x in next_crops()]
    rates = []
    for _ in range(args.laps):
        start = time.perf_counter()
        for _ in range(args.lap_steps):
            loss = swav.step(next_crops() if args.augment else fixed)
        if not math.isfinite(loss.item()):  # Waits for the device.
            raise ArithmeticError("the peer's loss is not finite")
        rates.append(args.lap_steps * args.batch / (time.perf_counter() - start))
    rate = statistics.median(rates[1:])
    metrics = {"images_per_second": rate, "torch": torch.__version__, "type": str(swav.type)}
    if args.device == "cuda":
        torch.cuda.reset_peak_memory_stats()  # cuDNN's trials have taken all the room there is.
        swav.step(fixed)
        metrics["peak_device_bytes"] = torch.cuda.max_memory_allocated() - images.nbytes
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
