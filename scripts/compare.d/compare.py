"""Times swav-train and a PyTorch peer in turn, and prints a table of their ratios."""

import argparse
import importlib.util
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import coco
import numpy as np
import tifffile
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
SWAV = [str(ROOT / "build/swav-train")]
HERE = Path(__file__).parent
PEER = [sys.executable, str(HERE / "peer.py")]
RECIPE, CIFAR = str(ROOT / "configs/swav.yaml"), str(ROOT / "configs/cifar10/swav.yaml")
ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
KEEP_FREED_MEMORY = ["env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={1 << 40}"]
EMBED_PEER = [*KEEP_FREED_MEMORY, sys.executable, str(HERE / "embed.py")]
DOWNLOADS = {
    "resnet50": "hf:timm/resnet50.a1_in1k",
    "dinov2_small": "hf:facebook/dinov2-small",
    "convnext_tiny": "hf:timm/convnext_tiny.fb_in22k_ft_in1k",
    "mobilenetv3_large_100": "hf:timm/mobilenetv3_large_100.ra_in1k",
    "efficientnet_b0": "hf:timm/efficientnet_b0.ra_in1k",
    "siglip_base": "hf:google/siglip-base-patch16-224",
    "vit_large": "hf:facebook/dinov2-large",
}
Result = dict[str, Any]


@dataclass
class Row:
    work: str
    unit: str
    ours: list[float]
    theirs: list[float]
    is_time: bool = False  # The ratio is then the peer's over ours.

    def __str__(self) -> str:
        pairs = zip(self.ours, self.theirs, strict=True)
        ratios = [theirs / ours if self.is_time else ours / theirs for ours, theirs in pairs]
        ours, theirs, ratio = map(statistics.median, (self.ours, self.theirs, ratios))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}" if len(ratios) > 1 else "one run"
        return f"| {self.work}, {self.unit} | {ours:.4g} | {theirs:.4g} | {ratio:.2f} | {spread} |"


def run(command: list[str]) -> Result:
    """The JSON on the command's last line, if any, and the seconds that it took."""
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    result: Result = json.loads(done.stdout.splitlines()[-1]) if done.stdout else {}
    result["seconds"] = time.perf_counter() - start
    print(" ".join(command), result, sep="\n  ", file=sys.stderr)
    return result


def in_turn(rounds: int, *commands: list[str]) -> list[list[Result]]:
    results = [[run(command) for command in commands] for _ in range(rounds)]
    return [list(of_one_command) for of_one_command in zip(*results, strict=True)]


def field(results: list[Result], name: str = "images_per_second", scale: float = 1) -> list[float]:
    return [result[name] * scale for result in results]


def loaders(args: argparse.Namespace, photos: Path) -> list[list[Result]]:
    bench = [*SWAV, "bench", "loader", RECIPE, f"data.path={photos}", "train.batch_size=4"]
    peer = [*KEEP_FREED_MEMORY, *PEER, "loader", "--images", str(photos)]
    return in_turn(args.rounds, [*ONE_CORE, *bench, "--samples", "3"], [*ONE_CORE, *peer])


def loader(args: argparse.Namespace, _: Path) -> Iterator[Row]:
    ours, theirs = loaders(args, args.photos)
    yield Row("Loader from JPEG, one core", "images/s", field(ours), field(theirs))
    cached = field(ours, "cached_images_per_second")
    yield Row("Loader from the cache, one core", "images/s", cached, field(theirs))


def sources(*arguments: object) -> list[str]:
    """sources.py, in the environment that has MinIO and pydicom."""
    python = Path(os.environ["SWAV_SOURCES"]) / "bin/python"
    return [str(word) for word in (python, "-B", HERE / "sources.py", *arguments)]


def dicom(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    run(sources("slices", args.photos, scratch))
    ours, theirs = loaders(args, scratch)
    yield Row("Loader from 512-pixel CT slices, one core", "images/s", field(ours), field(theirs))


def remote(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    """The peer is the same loader on the same shards on disk."""
    files = [f"{file.resolve()}\n" for file in sorted(args.photos.rglob("*")) if file.is_file()]
    (scratch / "list.txt").write_text("".join((files * 5000)[:5000]))
    pack = [*SWAV, "pack", scratch / "list.txt", "-o", scratch / "shards", "--shard-mb=100"]
    subprocess.run(list(map(str, pack)), check=True, capture_output=True)
    bench = [*ONE_CORE, *SWAV, "bench", "loader", "--first-epoch", RECIPE, "train.batch_size=32"]
    (rates,) = in_turn(args.rounds, sources("shards", scratch / "shards", *bench))
    for name, cache in (("large_cache", "that holds them"), ("small_cache", "of a tenth")):
        work = f"First epoch of shards from MinIO, 30 ms away, with a cache {cache}"
        yield Row(work, "images/s", field(rates, name), field(rates, "disk"))


def large(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    """Mosaics of the photos at twice their usual size, about as detailed as a camera's pictures."""
    files = sorted(file for file in args.photos.rglob("*") if file.is_file())
    tiles = [Image.open(file).convert("RGB").resize((1000, 750)) for file in files[:24]]
    for number in range(8):
        mosaic = Image.new("RGB", (4000, 3000))
        for i in range(16):
            mosaic.paste(tiles[(number + i) % len(tiles)], (i % 4 * 1000, i // 4 * 750))
        mosaic.save(scratch / f"{number}.jpg", quality=90)
    ours, theirs = loaders(args, scratch)
    yield Row("Loader from 12-megapixel JPEG, one core", "images/s", field(ours), field(theirs))


def step(args: argparse.Namespace, _: Path) -> Iterator[Row]:
    for arch in args.models:
        yield from step_of("vit_small" if arch == "dinov2_small" else arch, args)


def step_of(arch: str, args: argparse.Namespace) -> Iterator[Row]:
    bench = [*SWAV, "bench", "step", RECIPE, f"train.batch_size={args.batch}", "--samples", "3"]
    peer = [*PEER, "step", "--arch", arch, "--device", args.device, "--batch", str(args.batch)]
    peer += ["--precision", args.precision, "--setting"]
    peers = [
        [*(KEEP_FREED_MEMORY if name != "fp32" else []), *peer, name] for name in args.settings
    ]
    bench += [f"model.arch={arch}", f"device={args.device}", f"precision={args.precision}"]
    ours, *theirs = in_turn(args.rounds, bench, *peers)
    for name, results in zip(args.settings, theirs, strict=True):
        yield Row(f"{arch} step against {name}", "images/s", field(ours), field(results))
        if args.device == "cpu":
            memory = [field(each, "peak_resident_bytes", 1e-9) for each in (ours, results)]
            yield Row(f"Its peak memory against {name}", "GB", memory[0], memory[1])


def link_photos(args: argparse.Namespace, folder: Path, count: int) -> None:
    files = sorted(file.resolve() for file in args.photos.rglob("*") if file.is_file())
    (folder / "photos").mkdir(parents=True)
    for number, file in zip(range(count), itertools.cycle(files)):
        (folder / f"photos/{number}{file.suffix}").symlink_to(file)


def onnx_runtimes() -> dict[str, str]:
    if importlib.util.find_spec("openvino"):
        return {"ONNX Runtime": "onnx", "OpenVINO": "openvino"}
    print("skipped OpenVINO, which needs pip's openvino", file=sys.stderr)
    return {"ONNX Runtime": "onnx"}


def embed(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    """Neither side's start-up counts: we are timed on the photos that a second folder adds."""
    first, added = 100, 200  # Our default keeps to float32 on fewer than the first.
    for folder, count in {"first": first, "added": added, "all": first + added}.items():
        link_photos(args, scratch / folder, count)
    for name in args.models:
        source, hub, onnx = DOWNLOADS[name], str(scratch / name), str(scratch / f"{name}.onnx")
        run([*SWAV, "export", source, "--no-head", "--hub", "-o", hub])
        run([*SWAV, "export", source, "--no-head", "-o", onnx])
        own = [*SWAV, "embed", source, "--device", "cpu", "--resize", "256"]
        own += ["-o", str(scratch / "out")]
        own += ["--precision", args.precision] if args.precision == "fp32" or args.unchecked else []
        peer = [*EMBED_PEER, "--precision", args.precision]
        peers = {title: [runtime, onnx] for title, runtime in onnx_runtimes().items()}
        peers["PyTorch"] = ["pytorch", hub]
        total, start_up, *theirs = in_turn(
            args.rounds,
            *([*own, str(scratch / folder)] for folder in ("all", "first")),
            *([*peer, *each, str(scratch / "added")] for each in peers.values()),
        )
        pairs = zip(field(total, "seconds"), field(start_up, "seconds"), strict=True)
        ours = [added / (longer - shorter) for longer, shorter in pairs]
        for runtime, results in zip(peers, theirs, strict=True):
            yield Row(f"embed with {name} against {runtime}", "images/s", ours, field(results))


def int8(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    """The peer is the float32 export in the same runtime."""
    link_photos(args, scratch / "all", 96)
    files = [str(scratch / "int8.onnx"), str(scratch / "float32.onnx")]
    for name in args.models:
        export = [*SWAV, "export", DOWNLOADS[name], "--no-head", "-o"]
        subprocess.run([*export, files[0], "--int8", args.photos], check=True, stdout=sys.stderr)
        run([*export, files[1]])
        for title, runtime in onnx_runtimes().items():
            ours, theirs = in_turn(
                args.rounds, *([*EMBED_PEER, runtime, file, str(scratch / "all")] for file in files)
            )
            yield Row(f"int8 {name} in {title}", "images/s", field(ours), field(theirs))


def anomalies(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    """Our times include start-up, the threshold and all that `predict` writes."""
    files = sorted(file.resolve() for file in args.parts.rglob("*") if file.is_file())
    good, new = scratch / "good", scratch / "new"
    for folder, chosen in {good: files[::2][:100], new: files[1::2][:100]}.items():
        folder.mkdir()
        for number, file in enumerate(chosen):
            (folder / f"{number}{file.suffix}").symlink_to(file)
    detector, own = str(scratch / "detector.safetensors"), ["--device", "cpu"]
    fit = [*SWAV, "fit", "hf:timm/resnet18.a1_in1k", str(good), "-o", detector, "--anomaly"]
    fits, predictions, theirs = in_turn(
        args.rounds,
        [*fit, "--image-size", "256", "--json", *own],
        [*SWAV, "predict", detector, str(new), "-o", str(scratch / "out"), *own],
        [*KEEP_FREED_MEMORY, sys.executable, str(HERE / "patchcore.py"), str(good), str(new)],
    )
    for work, ours in {"fit": fits, "predict": predictions}.items():
        title = f"Anomalies against anomalib, {work}"
        yield Row(title, "s", field(ours, "seconds"), field(theirs, work), is_time=True)


def bands(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    for number, tile in enumerate(np.random.default_rng(0).integers(4000, size=(256, 64, 64, 13))):
        tifffile.imwrite(
            scratch / f"{number}.tif",
            tile.astype("uint16"),
            photometric="minisblack",
            planarconfig="contig",
        )
    bench = [*SWAV, "bench", "loader", RECIPE, f"data.path={scratch}", "data.channels=all"]
    crops = "crops: [{size: 64, count: 2, scale: [0.3, 1]}]"
    bench += [f"augment={{{crops}, blur: 0, noise: 0, band_offset: 0}}", "train.batch_size=16"]
    peer = [*KEEP_FREED_MEMORY, sys.executable, str(HERE / "bands.py"), str(scratch)]
    ours, theirs = in_turn(args.rounds, [*ONE_CORE, *bench, "--samples", "3"], [*ONE_CORE, *peer])
    yield Row("Loader from 13-band TIFF, one core", "images/s", field(ours), field(theirs))


def dense(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    for folder in ("images", "masks", "labels"):
        (scratch / folder).mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(8, 300, 300, 3))):
        Image.fromarray(pixels.astype("uint8")).save(scratch / f"images/{number}.png")
        Image.fromarray(pixels[..., 0].astype("uint8") % 11).save(scratch / f"masks/{number}.png")
        (scratch / f"labels/{number}.txt").write_text("10 0.4 0.45 0.4 0.5")
    bench = [*SWAV, "bench", "step", str(ROOT / "configs/segmentation/light.yaml"), "device=cpu"]
    bench += [f"data.path={scratch / 'images'}", f"precision={args.precision}", "--samples", "3"]
    ssd = ["method=null", "method={name: supervised, head: ssd}", "augment.crops=[{size: 300}]"]
    for head, keys in {
        "segmentation": [f"data.targets={scratch / 'masks'}"],
        "ssd": [f"data.targets={scratch / 'labels'}", "optim.lr_multipliers=null", *ssd],
    }.items():
        peer = [*KEEP_FREED_MEMORY, sys.executable, str(HERE / "dense.py"), head]
        ours, theirs = in_turn(args.rounds, bench + keys, [*peer, "--precision", args.precision])
        yield Row(f"ResNet-18 {head} step on the CPU", "images/s", field(ours), field(theirs))


def boxes(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    files = coco.write_case(scratch, seed=0, images=1000, classes=80)
    program = (ROOT / "build/swav-train").resolve().with_name("coco-scores")
    if not program.exists():
        print("skipped boxes, which needs the build of scripts/test", file=sys.stderr)
        return
    rounds = [
        (run([str(program), *map(str, files)]), coco.score(*files)) for _ in range(args.rounds)
    ]
    ours, theirs = (field(list(each), "scoring_seconds") for each in zip(*rounds, strict=True))
    yield Row("COCO's metrics for 1,000 images", "seconds", ours, theirs, is_time=True)


def cifar(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    train, test = (json.dumps(str(args.cifar / part)) for part in ("train", "test"))
    job = [*SWAV, CIFAR, f"data.path={train}", f"output={scratch}", f"device={args.device}"]
    knn = f"monitor.knn={{train: {train}, test: {test}, every: {args.epochs} epochs}}"
    peer = [
        *KEEP_FREED_MEMORY,
        *PEER,
        "cifar",
        "--images",
        str(args.cifar),
        "--device",
        args.device,
    ]
    workers = max(1, len(os.sched_getaffinity(0)) // 2)
    peer += ["--epochs", str(args.epochs), "--workers", str(workers)]
    (ours,), (theirs,) = in_turn(1, [*job, knn, f"train.length={args.epochs}epochs"], peer)
    lines = map(json.loads, (scratch / "metrics.jsonl").read_text().splitlines())
    score = [line["knn_top1"] for line in lines if "knn_top1" in line][-1]
    work = f"CIFAR-10 job of {args.epochs} epochs"
    yield Row(work, "seconds", [ours["seconds"]], [theirs["seconds"]], is_time=True)
    yield Row(work, "kNN top-1", [score], [theirs["knn_top1"]])


def kernels(args: argparse.Namespace, _: Path) -> Iterator[Row]:
    (results,) = in_turn(args.rounds, [*SWAV, "bench", "kernels", RECIPE, f"device={args.device}"])
    for timings in zip(*(result["kernels"] for result in results), strict=True):
        ours, reference = (field(list(timings), name, 1e3) for name in ("seconds", "twin_seconds"))
        work = f"{timings[0]['name']} against its reference implementation, {timings[0]['shape']}"
        yield Row(work, "ms", ours, reference, is_time=True)


PARTS: dict[str, tuple[Callable[[argparse.Namespace, Path], Iterator[Row]], str | None]] = {
    "loader": (loader, "photos"),
    "large": (large, "photos"),
    "dicom": (dicom, "photos"),
    "remote": (remote, "photos"),
    "step": (step, None),
    "embed": (embed, "photos"),
    "int8": (int8, "photos"),
    "anomalies": (anomalies, "parts"),
    "bands": (bands, None),
    "dense": (dense, None),
    "boxes": (boxes, None),
    "kernels": (kernels, None),
    "cifar": (cifar, "cifar"),
}


def main() -> None:
    cli = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
    cli.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    cli.add_argument(
        "--models",
        nargs="+",
        choices=DOWNLOADS,
        default=list(DOWNLOADS)[:2],
        help="for step, embed and int8",
    )
    cli.add_argument("--photos", type=Path, help="a folder of JPEGs, for the loader and embed")
    cli.add_argument("--parts", type=Path, help="a folder of good parts; needs pip's anomalib")
    cli.add_argument("--cifar", type=Path, help="a folder with CIFAR-10's train/ and test/")
    cli.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    cli.add_argument("--precision", choices=["auto", "fp32"], default="auto")
    cli.add_argument(
        "--unchecked", action="store_true", help="embed wholly in bfloat16, as the peers do"
    )
    cli.add_argument("--rounds", type=int, default=3)
    cli.add_argument("--batch", type=int, default=16, help="of the step")
    cli.add_argument("--epochs", type=int, default=10, help="of the CIFAR-10 job")
    settings = ["fp32", "tuned", "compile"]
    cli.add_argument(
        "--settings", nargs="+", choices=settings, default=settings, help="of the peer"
    )
    args = cli.parse_args()

    print("| Work | swav-train | Peer | Ratio | Its range |\n|---|--:|--:|--:|--:|", flush=True)
    for name in args.only:
        part, needs = PARTS[name]
        if needs and not getattr(args, needs):
            print(f"skipped {name}, which needs --{needs}", file=sys.stderr)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for row in part(args, Path(scratch)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
