"""The part of scripts/gpu-check that runs every command, with what its --help asks for."""

import math
import shutil
from array import array
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from jobs import SIDE, Jobs
from registry import Argument, Registry, arguments_of, commands
from rig import Check, Failure, Finding, Rig, Row, column, require, setting

MAX_FEATURE_ERROR = 1e-4  # as a share of their length, in float32
MAX_DEFAULT_ERROR = 0.045  # a cosine of 0.999
LEAST_FOR_BFLOAT16 = 100  # On fewer images, the default keeps to float32.
ONLY_ON_A_CPU = {"export": ["--int8", "--test"]}
# Optional arguments that make one quicker, or take it to the device.
OWN_ARGUMENTS = {"bench": ["--samples", "1", "--seconds", "0"], "curate": ["--select", "5"]}


class Samples:
    """A trained model of one family, and a value for each kind of argument."""

    def __init__(self, rig: Rig, jobs: Jobs, config: list[object]) -> None:
        self.run = run = rig.train(*config)
        classifier = run / "classifier.safetensors"
        rig.swav("fit", run, jobs.images, "-o", classifier, "--device", "cpu")
        self.values: dict[str, list[object]] = {
            "CONFIG": [*config, *rig.hardware],
            "SOURCE": [classifier],
            "IMAGES": [rig.shapes(LEAST_FOR_BFLOAT16, 8, SIDE) / "train"],
            "IMAGE": [min(jobs.images.glob("*/*"))],
            "INT": [3],
        }

    def words_for(self, argument: Argument, out: Path) -> list[object]:
        if not argument.is_required and argument.kind not in ("CONFIG", "IMAGES"):
            return []
        flag: list[object] = [argument.flag] if argument.flag else []
        if argument.flag == "--output":
            return [*flag, out / ("out.safetensors" if argument.kind == "FILE" else "out")]
        if argument.kind == "RUN":  # A copy, since the command may write there.
            return [shutil.copytree(self.run, out / "run")]
        if argument.choices:
            return [*flag, argument.choices[0]]
        if argument.kind not in self.values:
            raise Failure(f"{__file__} has no sample for its {argument.flag} {argument.kind}")
        return flag + self.values[argument.kind]


def floats_of(npy: bytes) -> list[float]:
    return array("f", npy[10 + int.from_bytes(npy[8:10], "little") :]).tolist()


def check_command(rig: Rig, name: str, arguments: list[Argument], samples: Samples) -> Finding:
    out = rig.folder()

    def results_on(*device: str) -> dict[str, bytes]:
        """Nothing comes from the cache of features."""
        words = [word for argument in arguments for word in samples.words_for(argument, out)]
        command = [rig.program, name, *words, *OWN_ARGUMENTS.get(name, []), *device]
        printed = rig.run(*command, variables={"SWAV_FEATURES": str(rig.folder())})
        files = {file.name: file.read_bytes() for file in out.rglob("*") if file.is_file()}
        shutil.rmtree(out)
        out.mkdir()
        return files | {"standard output": printed.encode()}

    if not any(argument.flag == "--device" for argument in arguments):
        results_on()
        return "it runs", {}
    first, second = (results_on("--device", rig.device) for _ in range(2))
    differing = [file for file in first | second if first.get(file) != second.get(file)]
    require(not differing, f"two runs differ in {', '.join(differing)}")
    if "features.npy" not in first:
        return "two runs give the same bytes", {}
    in_float32 = [results_on("--device", each, "--precision=fp32") for each in (rig.device, "cpu")]
    default, got, want = (floats_of(each["features.npy"]) for each in (first, *in_float32))
    error, rounding = (math.dist(each, want) / math.hypot(*want) for each in (got, default))
    require(error < MAX_FEATURE_ERROR, f"the features are off a CPU's by {error:.0e}")
    require(rounding < MAX_DEFAULT_ERROR, f"the default features are off by {rounding:.0e}")
    return f"two runs give the same bytes, off a CPU's by {error:.0e}", {"error": error}


def init_and_train(rig: Rig, images: Path) -> Finding:
    config = rig.folder() / "run.yaml"
    timing = ["--time", "2s", "--labelled", images, f"device={rig.device}"]
    rig.swav("init", images, "-o", config, *timing, setting("output", config.parent / "run"))
    scores = column(rig.train(config, "train.length=5steps"), "knn_top1")
    require(len(scores) > 1, "the run was not scored")
    return "its config trains", {"config": config.read_text()}


def every_command(rig: Rig) -> Iterator[Row]:
    registry, jobs = Registry.of(rig), Jobs(rig)
    usual = jobs.method(registry.methods[0])
    samples = {arch: Samples(rig, jobs, usual + jobs.family(arch)) for arch in registry.families}
    checks: dict[str, Check] = {"init --time": partial(init_and_train, rig, jobs.images)}
    for name in commands(rig):
        left_out = ONLY_ON_A_CPU.get(name, [])
        arguments = [each for each in arguments_of(rig, name) if each.flag not in left_out]
        takes_model = any(argument.kind in ("SOURCE", "RUN") for argument in arguments)
        for arch in registry.families if takes_model else registry.families[:1]:
            label = f"{name} with {arch}" if takes_model else name
            checks[label] = partial(check_command, rig, name, arguments, samples[arch])
    yield from rig.together(checks)
