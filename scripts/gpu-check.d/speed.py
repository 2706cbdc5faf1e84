"""The parts of scripts/gpu-check that time things. A wrong result fails; a slow one is reported."""

import re
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from rig import HERE, Failure, Finding, Rig, Row, Skip, attempt, column, last_json, require, setting

ARCHITECTURES = ("resnet50", "vit_small")
MAX_MEMORY_ERROR = 0.25


@dataclass
class Workload:
    """The swav recipe: ResNet-50 or ViT-S/16 on 2 large and 6 small crops."""

    batch: int
    arch: str
    width: int = 64  # of a ResNet's stem, or of a ViT's 6 heads
    crops: tuple[int, int] = (224, 96)
    images: int = 512
    image_size: int = 384
    laps: int = 6  # The first holds cuDNN's autotuning, and does not count.
    lap_steps: int = 20

    @staticmethod
    def of(rig: Rig, arch: str = ARCHITECTURES[0]) -> "Workload":
        if not rig.cards:
            return Workload(4, arch, 4, (64, 32), images=8, image_size=96, laps=2, lap_steps=1)
        gigabytes = rig.cards[0]["gigabytes"]
        return Workload(64 if gigabytes >= 20 else 32 if gigabytes >= 11 else 16, arch)

    def settings(self) -> list[str]:
        sizes = [f"augment.crops.{group}.size={size}" for group, size in enumerate(self.crops)]
        method = ["method.queue_length=0", "method.freeze_prototypes=0steps"]
        shape = f"width: {self.width}"
        if self.arch == "vit_small":
            shape = f"embed_dim: {6 * self.width}, heads: 6"
        model = f"model={{arch: {self.arch}, {shape}}}"
        return [f"train.batch_size={self.batch}", model, *sizes, *method]

    def peer_flags(self) -> list[object]:
        network = ["--arch", self.arch, "--batch", self.batch, "--width", self.width, "--crops"]
        data = ["--images", self.images, "--image-size", self.image_size]
        return [*network, *self.crops, *data, "--laps", self.laps, "--lap-steps", self.lap_steps]


def kernels(rig: Rig) -> Iterator[Row]:
    samples = 9 if rig.cards else 1
    output = rig.swav("bench", "kernels", "swav", *rig.hardware, "--samples", samples)
    # Only the printed table has the share of a copy's bandwidth, and the error.
    printed = re.findall(r"^\| (\w+) \|.*\| (\d+)% \| matches \((.+)\) \|$", output, re.MULTILINE)
    for kernel, (name, share, error) in zip(last_json(output)["kernels"], printed, strict=True):
        text = (
            f"{1e3 * kernel['seconds']:.3g} ms, {kernel['speedup']:.1f}x its reference, "
            f"{share}% of a copy's bandwidth, off by {error}"
        )
        yield Row(name, "pass", text, kernel | {"bandwidth": int(share), "error": float(error)})


def our_step(rig: Rig, work: Workload) -> Finding:
    sampling = ["--samples", 5] if rig.cards else ["--samples", 1, "--seconds", 0]
    output = rig.swav("bench", "step", "swav", *rig.hardware, *work.settings(), *sampling)
    metrics = last_json(output) | {"batch": work.batch}
    rate = metrics["images_per_second"]
    text = f"{rate:.0f} images/s at batch {work.batch} on {metrics['hardware']}"
    if rig.cards:
        peak, estimate = metrics["peak_device_bytes"], metrics["estimated_device_bytes"]
        text += f"; {peak / 1e9:.1f} GB, and init expects {estimate / 1e9:.1f}"
        require(abs(estimate / peak - 1) <= MAX_MEMORY_ERROR, text)
    return text, metrics


def our_job(rig: Rig, work: Workload) -> Finding:
    images = rig.shapes(work.images, 1, work.image_size) / "train"
    length = [
        f"train.length={work.laps * work.lap_steps}steps",
        f"train.log_every={work.lap_steps}steps",
    ]
    start = time.monotonic()
    run = rig.train(
        "swav", setting("data.path", images), "data.cache_gb=0", *work.settings(), *length
    )
    seconds = time.monotonic() - start
    require(column(run, "skipped_steps")[-1] < work.lap_steps, "its last steps were all skipped")
    rate, wait = (
        statistics.median(column(run, name)[1:]) for name in ("images_per_second", "data_wait")
    )
    text = f"{rate:.0f} images/s, {wait:.0%} of it waiting for images; {seconds:.0f} s in all"
    return text, {"images_per_second": rate, "data_wait": wait, "process_seconds": seconds}


def peer(rig: Rig, work: Workload, ours: Row, *flags: str) -> Finding:
    start = time.monotonic()
    try:
        command = [sys.executable, HERE / "plain_peer.py", "--device", rig.device]
        metrics = last_json(rig.run(*command, *work.peer_flags(), *flags))
    except Failure as failure:
        if "No module named 'torch'" in str(failure):
            raise Skip(f"{sys.executable} has no torch") from failure
        raise
    metrics["process_seconds"] = time.monotonic() - start
    text = f"{metrics['images_per_second']:.0f} images/s; {metrics['process_seconds']:.0f} s in all"
    if ours.figures:
        metrics["ratio"] = ours.figures["images_per_second"] / metrics["images_per_second"]
        text += f"; swav-train is {metrics['ratio']:.2f}x as fast"
    return text, metrics


def steps_beside(rig: Rig, name: str, *flags: str) -> Iterator[Row]:
    for arch in ARCHITECTURES:
        work = Workload.of(rig, arch)
        yield (ours := attempt(f"swav-train, {arch}", partial(our_step, rig, work)))
        yield attempt(f"{name}, {arch}", partial(peer, rig, work, ours, *flags))


def step(rig: Rig) -> Iterator[Row]:
    return steps_beside(rig, "eager PyTorch")


def job(rig: Rig) -> Iterator[Row]:
    work = Workload.of(rig)
    yield (ours := attempt("swav-train", partial(our_job, rig, work)))
    yield attempt("eager PyTorch", partial(peer, rig, work, ours, "--augment"))


def compiled(rig: Rig) -> Iterator[Row]:
    return steps_beside(rig, "torch.compile", "--compile")
