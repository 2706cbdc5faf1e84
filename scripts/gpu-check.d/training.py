"""The parts of scripts/gpu-check that train every family, method and task."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from jobs import BANDS, Jobs
from registry import Registry
from rig import Check, Failure, Finding, Rig, Row, column, last_json, require
from weights import read_tensors

PRECISIONS = ("fp32", "bf16", "fp16")
STEPS, STEPS_BETWEEN_SAVES = 30, 10  # The first save is in mid-epoch, and after fp16's skips.
MAX_FIRST_LOSS_ERROR = 0.1  # A rounding can move an image to another cluster, which makes 2%.


def check_losses(rig: Rig, job: list[object], run: Path, may_skip: bool) -> list[float]:
    losses, skipped = column(run, "loss"), sum(column(run, "skipped_steps"))
    # fp16 skips some while it finds its loss scale.
    require(skipped <= (STEPS // 2 if may_skip else 0), f"{skipped} steps were skipped")
    on_cpu = rig.train(*job, "device=cpu", "precision=fp32", "train.length=1step")
    (expected,) = column(on_cpu, "loss")
    is_near = math.isclose(losses[0], expected, rel_tol=MAX_FIRST_LOSS_ERROR)
    require(is_near, f"the first loss is {losses[0]:.4g}, and {expected:.4g} on a CPU in fp32")
    return losses


def checkpoints(run: Path) -> list[Path]:
    return sorted(run.glob("checkpoints/step-*.safetensors"))


def kill_midway(rig: Rig, words: list[object]) -> tuple[Path, int]:
    """Returns the run's folder and its last saved step."""
    for _ in range(3):  # On a busy machine, so short a run may end before the kill.
        run = rig.folder()
        rig.run(*rig.training(run, *words), kill_when=partial(checkpoints, run))
        saved = int(checkpoints(run)[-1].stem.removeprefix("step-"))
        if saved < STEPS:
            return run, saved
    raise Failure("three runs ended before they could be killed")


def kill_and_resume(rig: Rig, make_job: Callable[[], list[object]], precision: str) -> Finding:
    job = make_job()
    words = [*job, f"precision={precision}", "deterministic=true", f"train.length={STEPS}steps"]
    words.append(f"checkpoint.every={STEPS_BETWEEN_SAVES}steps")
    unbroken = rig.train(*words)
    losses = check_losses(rig, job, unbroken, precision == "fp16")  # A wrong one would repeat too.

    resumed, saved = kill_midway(rig, words)
    rig.run(*rig.training(resumed, *words))
    require("resuming from" in (resumed / "train.log").read_text(), "it started again from step 0")
    want, got = (read_tensors(checkpoints(run)[-1]) for run in (unbroken, resumed))
    differing = sorted(name for name in want | got if want.get(name) != got.get(name))
    require(
        not differing,
        f"after a resume, {len(differing)} tensors differ: {', '.join(differing[:3])}",
    )
    require(column(resumed, "loss") == losses, "after a resume, the losses differ")
    metrics = {"resumed_from": saved, "losses": losses}
    return f"killed, resumed from step {saved} of {STEPS}: the same bits", metrics


def methods(rig: Rig) -> Iterator[Row]:
    registry, jobs = Registry.of(rig), Jobs(rig)
    usual = jobs.method(registry.methods[0])
    in_every_precision = {name: partial(jobs.method, name) for name in registry.methods}
    for arch in registry.families[1:]:  # The methods have the first.
        in_every_precision[arch] = partial(list, usual + jobs.family(arch))
    in_bf16 = {head: partial(jobs.task, head) for head in registry.tasks}
    in_bf16["bands"] = partial(list, usual + BANDS)
    yield from rig.together(
        {
            f"{name} in {precision}": partial(kill_and_resume, rig, make_job, precision)
            for cases, precisions in ((in_every_precision, PRECISIONS), (in_bf16, ["bf16"]))
            for name, make_job in cases.items()
            for precision in precisions
        }
    )


def train_as_users_do(rig: Rig, job: list[object]) -> tuple[Path, Finding]:
    """With autotuning, the GPU's own precision, micro-batches and the report."""
    job = [*job, "train.micro_batch=6"]
    run = rig.train(*job, "precision=auto", "monitor.report=true", f"train.length={STEPS}steps")
    losses = check_losses(rig, job, run, " in fp16" in (run / "train.log").read_text())
    require("<img" in (run / "report.html").read_text(), "the report has no pictures")
    return run, (f"loss from {losses[0]:.3g} to {losses[-1]:.3g}", {"losses": losses})


def method_by_default(rig: Rig, jobs: Jobs, name: str, arch: str) -> Finding:
    return train_as_users_do(rig, jobs.method(name) + jobs.family(arch))[1]


def task_by_default(rig: Rig, jobs: Jobs, head: str, arch: str) -> Finding:
    run, (text, metrics) = train_as_users_do(rig, jobs.task(head) + jobs.family(arch))
    images, targets = jobs.labels_for(head)
    command = [
        "eval",
        run,
        "--json",
        "--test",
        images,
        *(["--targets", targets] if targets else []),
    ]
    got, want = (last_json(rig.swav(*command, "--device", on)) for on in (rig.device, "cpu"))
    for name, value in want.items():
        if isinstance(value, float):
            is_near = math.isclose(got[name], value, rel_tol=0.02, abs_tol=0.05)
            require(is_near, f"{name} is {got[name]:.4g}, and {value:.4g} on a CPU")
    folder = rig.folder()
    rig.swav("predict", run, jobs.images, "-o", folder, "--device", rig.device)
    rows = len((folder / "predictions.csv").read_text().splitlines()) - 1
    require(rows == len(list(jobs.images.glob("*/*"))), f"predict gave {rows} rows")
    return f"{text}; validated, predicted, and scored as on a CPU", metrics | {"metrics": got}


def defaults(rig: Rig) -> Iterator[Row]:
    registry, jobs = Registry.of(rig), Jobs(rig)
    checks: dict[str, Check] = {}
    for arch in registry.families:
        for name in registry.methods:
            checks[f"{name} on {arch}"] = partial(method_by_default, rig, jobs, name, arch)
        for head in registry.tasks:
            checks[f"{head} on {arch}"] = partial(task_by_default, rig, jobs, head, arch)
    yield from rig.together(checks)
