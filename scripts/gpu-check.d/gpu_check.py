"""Proves the whole product on this machine's GPUs, and prints a table. It needs a wheel and pip's
torch, and no network. Exit status: 0 nothing failed, 1 a check failed, 2 no GPU or no program."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import commands
import correctness
import speed
import training
from rig import HERE, ROOT, Failure, Json, Rig, Row, last_json, require, row_for


class Part(NamedTuple):
    rows: Callable[[Rig], Iterator[Row]]
    share: int  # of the time
    is_default: bool = True


PARTS = {
    "kernels": Part(speed.kernels, 4),
    "parity": Part(correctness.parity, 4),
    "methods": Part(training.methods, 28),
    "defaults": Part(training.defaults, 32),
    "commands": Part(commands.every_command, 10),
    "nccl": Part(correctness.nccl, 7),
    "learning": Part(correctness.learning, 4),
    "step": Part(speed.step, 10),
    "job": Part(speed.job, 10),
    "compile": Part(speed.compiled, 30, is_default=False),
}
WINDING_UP_SECONDS = 5
# The checks start ranks of their own, and must not take a job around them for theirs.
LAUNCHERS_VARIABLES = (
    "SLURM_",
    "OMPI_",
    "TORCHELASTIC_",
    "MASTER_",
    "LOCAL_",
    "RANK",
    "WORLD_SIZE",
)


def read_arguments() -> argparse.Namespace:
    cli = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    add = cli.add_argument
    product = cli.add_mutually_exclusive_group().add_argument
    product("--wheel", type=Path, metavar="FILE", help="default: the newest in build/wheels")
    product("--program", type=Path, metavar="FILE", help="default, with no wheel: build/cuda's")
    add("--torch", type=Path, metavar="FOLDER", help="default: the one that python3 imports")
    add("--only", nargs="+", action="extend", choices=PARTS, help="default: all but compile")
    add("--cpu", action="store_true", help="the same checks on the CPU, with tiny batches")
    add("--build-only", action="store_true", help="build a wheel if need be, and see it start")
    add("--seconds", type=float, help="the total time limit (default: 570, or 3600 with --cpu)")
    add("--jobs", type=int, help="tiny runs at once (default: by CPUs and memory, up to 16)")
    add("--json", type=Path, metavar="FILE", help="default: build/gpu-check.json")
    arguments = cli.parse_args()
    if arguments.seconds is None:
        # Ten minutes are for a card. On a CPU of any speed, the limit only ends a run that hangs.
        arguments.seconds = 3600 if arguments.cpu else 570
    if not arguments.seconds > WINDING_UP_SECONDS:
        cli.error(f"--seconds must be above {WINDING_UP_SECONDS}, got {arguments.seconds:g}")
    if arguments.jobs is not None and arguments.jobs < 1:
        cli.error(f"--jobs must be 1 or more, got {arguments.jobs}")
    return arguments


def prepend(environment: dict[str, str], name: str, folder: Path) -> None:
    environment[name] = os.pathsep.join(filter(None, [str(folder), environment.get(name)]))


def use_torch(rig: Rig, folder: Path) -> bool:
    """Returns whether it is a Python package, as a wheel needs. A bare LibTorch is not."""
    require((folder / "lib/libtorch.so").exists(), f"{folder} is not a torch: no lib/libtorch.so")
    if (folder / "__init__.py").exists():
        prepend(rig.environment, "PYTHONPATH", folder.parent)
        return True
    prepend(rig.environment, "LD_LIBRARY_PATH", folder / "lib")
    return False


def find_product(arguments: argparse.Namespace, takes_wheels: bool) -> Path:
    require(takes_wheels or not arguments.wheel, "a wheel needs pip's torch, not a bare LibTorch")
    if named := arguments.wheel or arguments.program:
        require(named.is_file(), f"{named} is not a file")
        return Path(named).absolute()
    built = ROOT / "build" / ("cpu" if arguments.cpu else "cuda") / "swav-train"
    wheels = ROOT / "build/wheels"
    if (
        arguments.build_only
        and takes_wheels
        and not built.exists()
        and not any(wheels.glob("*.whl"))
    ):
        status = subprocess.run([ROOT / "scripts/wheel"], stdout=sys.stderr).returncode
        require(status == 0, "scripts/wheel failed")
    if takes_wheels and any(wheels.glob("*.whl")):
        return max(wheels.glob("*.whl"), key=os.path.getmtime)
    first = "there is no wheel, which scripts/wheel makes"
    if not takes_wheels:
        first = "a wheel cannot use a bare LibTorch"
    require(
        built.exists(), f"{first}, and there is no {built}; run scripts/build, or use --program"
    )
    return built


def install(rig: Rig, wheel: Path) -> Path:
    folder = rig.folder()
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check"]
    rig.run(*pip, "install", "--no-index", "--no-deps", "--target", folder, wheel)
    prepend(rig.environment, "PYTHONPATH", folder)
    return folder / "bin/swav-train"


def prepare(rig: Rig, arguments: argparse.Namespace) -> Json:
    """Fills in the rig, and describes it."""
    if not arguments.cpu and not arguments.build_only:
        try:
            rig.cards = last_json(rig.run(sys.executable, HERE / "cards.py"))
        except Failure as failure:
            raise Failure(f"found no GPU ({failure}); --cpu and --build-only need none") from None
    takes_wheels = not arguments.torch or use_torch(rig, arguments.torch.absolute())
    product = find_product(arguments, takes_wheels)
    if arguments.build_only:
        rig.deadline = time.monotonic() + arguments.seconds  # Building does not count.
    rig.program = str(install(rig, product) if product.suffix == ".whl" else product)
    version = rig.swav("--version").splitlines()
    has_cuda = any(line.startswith("NCCL ") for line in version)
    require(arguments.cpu or has_cuda, f"{product} cannot use a GPU: {' '.join(version[-1:])}")
    cpus = len(os.sched_getaffinity(0))
    room = rig.cards[0]["gigabytes"] // 2 if rig.cards else cpus
    rig.jobs = arguments.jobs or max(min(cpus, room, 16), 1)
    return {"product": str(product), "version": version, "cards": rig.cards, "cpus": cpus}


def rows_of(part: Part, rig: Rig) -> Iterator[Row]:
    count = 0
    try:
        for row in part.rows(rig):
            count += 1
            yield row
    except Exception as error:
        yield row_for("the rest" if count else "all", error)


def run_parts(rig: Rig, names: list[str]) -> Iterator[Json]:
    """A part may run well past its share, but one that hangs leaves time for those after it."""
    end = rig.deadline
    for index, name in enumerate(names):
        start, own = time.monotonic(), 2 * PARTS[name].share
        later = sum(PARTS[other].share for other in names[index + 1 :])
        rig.deadline = start + (end - start) * own / (own + later)
        for row in rows_of(PARTS[name], rig):
            yield {"part": name, **asdict(row)}


def print_line(part: str, check: str, result: str, detail: str) -> None:
    detail = detail.replace("|", "\\|")
    print(f"| {part:8} | {check:28} | {result:6} | {detail} |", flush=True)


def check(rig: Rig, arguments: argparse.Namespace, start: float) -> int:
    report = prepare(rig, arguments)
    cards = Counter(card["name"] for card in rig.cards)
    hardware = [f"{count} x {name}" for name, count in cards.items()] or ["No GPU is checked"]
    print(report["product"], "; ".join(report["version"]), sep="\n")
    if arguments.build_only:
        return 0
    print(f"{', '.join(hardware)}; {report['cpus']} CPUs\n")
    file = arguments.json or ROOT / "build/gpu-check.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("{}\n")

    print_line("Part", "Check", "Result", "Detail")
    print(f"|{'-' * 10}|{'-' * 30}|{'-' * 8}|---|")
    chosen = arguments.only or [name for name, part in PARTS.items() if part.is_default]
    rows: list[Json] = []
    for row in run_parts(rig, [name for name in PARTS if name in chosen]):
        rows.append(row | {"at_seconds": round(time.monotonic() - start, 1)})
        print_line(row["part"], row["check"], row["result"], row["detail"])
        file.write_text(json.dumps(report | {"rows": rows}, indent=1) + "\n")
    counts = Counter(row["result"] for row in rows)
    report |= {"passed": not counts["FAIL"], "seconds": round(time.monotonic() - start, 1)}
    file.write_text(json.dumps(report | {"rows": rows}, indent=1) + "\n")
    print(
        f"\n{counts['pass']} passed, {counts['FAIL']} failed, {counts['skip']} skipped in "
        f"{report['seconds']:.0f} s. The metrics, and any failure's output, are in {file}"
    )
    return 1 if counts["FAIL"] else 0


def main() -> int:
    start, arguments = time.monotonic(), read_arguments()
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        environment = {k: v for k, v in os.environ.items() if not k.startswith(LAUNCHERS_VARIABLES)}
        environment |= {"TMPDIR": scratch, "SWAV_FEATURES": f"{scratch}/features"}
        rig = Rig(Path(scratch), environment, start + arguments.seconds - WINDING_UP_SECONDS)
        # Each process has a group of its own, which a terminal's keys do not reach.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(rig, "is_interrupted", True))
        try:
            return check(rig, arguments, start)
        except (Failure, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
