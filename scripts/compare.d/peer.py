"""SwAV in PyTorch, from torchvision's and lightly's parts. The last line of output is JSON."""

import argparse
import json
import math
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # Importing lightly would ask its server.

import numpy as np
import timm
import torch
from lightly.loss import SwaVLoss
from lightly.models.modules import SwaVProjectionHead, SwaVPrototypes
from lightly.utils.lars import LARS
from PIL import Image, ImageFilter
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

MEAN, STD = (0.485, 0.456, 0.406), (0.228, 0.224, 0.225)
ANY_SIZE = {"dynamic_img_size": True}
IN_TIMM = {
    "siglip_base": ("vit_base_patch16_siglip_224", ANY_SIZE),
    "vit_small": ("vit_small_patch16_224", ANY_SIZE),
    "vit_large": ("vit_large_patch16_224", ANY_SIZE),
}
Transform = Callable[[Any], Any]


def blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(0.1 + 1.9 * torch.rand(()).item()))


def crop(size: int, scale: tuple[float, float], strength: float, blurs: bool) -> Transform:
    jitter = transforms.ColorJitter(*(strength * x for x in (0.8, 0.8, 0.8, 0.2)))
    pipeline: Transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(size, scale),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([jitter], 0.8),
            transforms.RandomGrayscale(0.2),
            *([transforms.RandomApply([blur], 0.5)] if blurs else []),
            transforms.PILToTensor(),  # Bytes, like swav-train's; the step normalises them.
        ]
    )
    return pipeline


def has_bfloat16(device: str) -> bool:
    """Elsewhere it is emulated, and float32 is the peer's best."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()


class Swav:
    def __init__(self, args: argparse.Namespace, small: bool) -> None:
        self.device, self.tuned = args.device, args.setting != "fp32"
        self.uses_bf16 = self.tuned and args.precision == "auto" and has_bfloat16(self.device)
        if small:
            self.backbone, sizes = small_resnet(), (256, 512, 100)
        elif args.arch == "resnet50":
            self.backbone, sizes = models.resnet50(), (2048, 2048, 3000)
        else:
            name, keys = IN_TIMM.get(args.arch, (args.arch, {}))
            self.backbone = timm.create_model(name, num_classes=0, **keys)
            sizes = (self.backbone.head_hidden_size, 2048, 3000)
        self.backbone.fc = torch.nn.Identity()
        self.head = SwaVProjectionHead(sizes[0], sizes[1], 128)
        self.prototypes = SwaVPrototypes(128, sizes[2], n_steps_frozen_prototypes=100 * small)
        self.layout = torch.channels_last if self.tuned else torch.contiguous_format
        parts = torch.nn.ModuleList([self.backbone, self.head, self.prototypes])
        parts.to(self.device, memory_format=self.layout)
        self.optimiser = LARS(parts.parameters(), lr=0.6, momentum=0.9, weight_decay=1e-6)
        self.forward = torch.compile(self.backbone) if args.setting == "compile" else self.backbone
        self.loss = SwaVLoss()
        self.mean, self.std = (
            255 * torch.tensor(x, device=self.device).view(3, 1, 1) for x in (MEAN, STD)
        )

    def normalise(self, pixels: Tensor) -> Tensor:
        pixels = pixels.to(self.device, memory_format=self.layout, non_blocking=True)
        return (pixels - self.mean) / self.std

    def step(self, runs: list[Tensor], images: int, number: int) -> Tensor:
        self.prototypes.normalize()
        with torch.autocast(self.device, torch.bfloat16, self.uses_bf16):
            embeddings = self.head(torch.cat([self.forward(self.normalise(x)) for x in runs]))
        scores = self.prototypes(torch.nn.functional.normalize(embeddings.float()), number)
        crops = list(scores.split(images))
        loss = self.loss(crops[:2], crops[2:])
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.detach()

    def embed(self, folder: Path) -> tuple[Tensor, Tensor]:
        images = datasets.ImageFolder(folder, transforms.PILToTensor())
        self.backbone.eval()
        with torch.no_grad(), torch.autocast(self.device, torch.bfloat16, self.uses_bf16):
            batches = DataLoader(images, 512, num_workers=1)
            features = torch.cat([self.backbone(self.normalise(x)).float() for x, _ in batches])
        self.backbone.train()
        labels = torch.tensor(images.targets, device=self.device)
        return torch.nn.functional.normalize(features), labels

    def knn(self, folder: Path) -> float:
        (train, labels), (test, truth) = self.embed(folder / "train"), self.embed(folder / "test")
        hits = 0
        for queries, expected in zip(test.split(256), truth.split(256), strict=True):
            similarities, rows = (queries @ train.T).topk(20)
            votes = queries.new_zeros(len(queries), 10)
            votes.scatter_add_(1, labels[rows], (similarities / 0.07).exp())
            hits += int((votes.argmax(1) == expected).sum())
        return 100 * hits / len(test)


def small_resnet() -> Any:
    """resnet10 at width 32, with a 3x3 stem and a pool."""
    net = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1])
    net.conv1, net.bn1 = torch.nn.Conv2d(3, 32, 3, 1, 1, bias=False), torch.nn.BatchNorm2d(32)
    net.inplanes = 32
    for stage in range(4):
        layer = net._make_layer(models.resnet.BasicBlock, 32 << stage, 1, 2 if stage else 1)
        setattr(net, f"layer{stage + 1}", layer)
    return net


def median_rate(work: Callable[[], int], warm_up: int, samples: int) -> float:
    rates = []
    for _ in range(warm_up + samples):
        start = time.perf_counter()
        rates.append(work() / (time.perf_counter() - start))
    return statistics.median(rates[warm_up:])


def open_slice(file: Path) -> Image.Image:
    """Hounsfield units on one scale of 8 bits, as swav-train reads them in RGB."""
    import pydicom

    scan = pydicom.dcmread(file)
    units = scan.pixel_array * np.float32(scan.RescaleSlope) + np.float32(scan.RescaleIntercept)
    return Image.fromarray(((units + 1024) * (255 / 2048)).clip(0, 255).astype(np.uint8))


def time_loader(args: argparse.Namespace) -> dict[str, float]:
    crops = 2 * [crop(224, (0.14, 1), 1, True)] + 6 * [crop(96, (0.05, 0.14), 1, True)]
    files = sorted(file for file in args.images.rglob("*") if file.is_file())
    # pydicom is plain Python, so it can be borrowed from another environment.
    sys.path += map(str, Path(os.environ["SWAV_SOURCES"]).glob("lib/python3.??/site-packages"))

    def one_pass() -> int:
        for file in files:
            image = (open_slice if file.suffix == ".dcm" else Image.open)(file).convert("RGB")
            for make in crops:
                make(image)
        return len(files)

    return {"images_per_second": median_rate(one_pass, 0, 1)}


def time_step(args: argparse.Namespace) -> dict[str, float]:
    swav = Swav(args, small=False)
    shapes = [(2 * args.batch, 3, 224, 224), (6 * args.batch, 3, 96, 96)]
    runs = [torch.randint(256, shape, dtype=torch.uint8, device=args.device) for shape in shapes]

    def steps() -> int:
        losses = [swav.step(runs, args.batch, 0) for _ in range(1 if args.device == "cpu" else 20)]
        if not math.isfinite(losses[-1]):
            raise ArithmeticError("the peer's loss is not finite")
        return int(len(losses) * args.batch)

    return {"images_per_second": median_rate(steps, 3, args.samples)}


def train_cifar(args: argparse.Namespace) -> dict[str, float]:
    """The job of configs/cifar10/swav.yaml, scored at the start and the end."""
    swav, view = Swav(args, small=True), crop(32, (0.3, 1), 0.5, False)
    images = datasets.ImageFolder(args.images / "train", lambda x: [view(x), view(x)])
    batches = DataLoader(
        images, 256, True, num_workers=args.workers, drop_last=True, persistent_workers=True
    )
    before, total = swav.knn(args.images), args.epochs * len(batches)
    for step, (views, _) in enumerate(batch for _ in range(args.epochs) for batch in batches):
        share = step / 19 if step < 20 else (1 + math.cos(math.pi * (step - 20) / (total - 20))) / 2
        swav.optimiser.param_groups[0]["lr"] = 2.4 * share
        swav.step([torch.cat(views)], 256, step)
    return {"knn_before": before, "knn_top1": swav.knn(args.images)}


def main() -> None:
    jobs = {"loader": time_loader, "step": time_step, "cifar": train_cifar}
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("job", choices=jobs)
    cli.add_argument("--images", type=Path)
    cli.add_argument("--device", default="cpu")
    cli.add_argument("--setting", choices=["fp32", "tuned", "compile"], default="tuned")
    cli.add_argument("--precision", choices=["auto", "fp32"], default="auto")
    cli.add_argument("--batch", type=int, default=16)
    cli.add_argument("--samples", type=int, default=3)
    cli.add_argument("--epochs", type=int, default=10)
    cli.add_argument("--workers", type=int, default=1)
    cli.add_argument("--arch", default="resnet50", help="or a name in timm")
    args = cli.parse_args()
    torch.multiprocessing.set_start_method("fork")  # The workers need no import of their own.
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if args.device == "cuda" else "highest")
    result = jobs[args.job](args)
    result["peak_resident_bytes"] = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if args.device == "cuda":
        result["peak_device_bytes"] = torch.cuda.max_memory_allocated()
    print(json.dumps(result))


if __name__ == "__main__":
    main()
