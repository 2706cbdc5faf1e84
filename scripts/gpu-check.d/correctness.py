"""The parts of scripts/gpu-check that ask whether training is right."""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rig import ROOT, Check, Failure, Finding, Rig, Row, Skip, attempt, column, require, setting
from weights import read_tensors, update_errors

TINY = ROOT / "tests/fixtures/tiny.yaml"
RECORDINGS = ROOT / "tests/fixtures/parity"
MAX_LOSS_ERROR, MAX_UPDATE_ERROR = 2e-3, 1e-2  # as in tests/train/parity_test.cpp
TEACHER = json.dumps(str(ROOT / "tests/fixtures/released/1-swav"), ensure_ascii=False)
METHODS = {
    "swav": "method.name=swav",
    "deepcluster_v2": "method={name: deepcluster_v2, prototypes: [6, 4, 5]}",
    "simclr": "method.name=simclr",
    "distill": f"method={{name: distill, teacher: {TEACHER}, target_dim: 8, patch_weight: 1}}",
    "supervised": "method.name=supervised",
    "arcface": "method={name: supervised, head: arcface, scale: 8, sample_classes: 0.9}",
}
TASKS = ("regression", "multilabel", "segmentation", "ssd")
PRECISIONS = ("fp32", "bf16", "fp16")
STEPS, STEPS_BETWEEN_SAVES = 30, 10  # The first save is in mid-epoch, and after fp16's skips.
MAX_FIRST_LOSS_ERROR = 0.1  # A rounding can move an image to another cluster, which makes 2%.
MIN_KNN_GAIN = 10


def replay(rig: Rig, case: str, *words: object) -> Finding:
    recording = RECORDINGS / case
    run = rig.train(
        recording / "config.yaml",
        setting("data.path", RECORDINGS / "images"),
        setting("model.init", recording / "init.safetensors"),
        "tf32=false",
        "deterministic=true",  # cuDNN's autotuning would take far longer than these steps.
        *words,
    )
    got, want = column(run, "loss"), json.loads((recording / "losses.json").read_text())
    require(len(got) == len(want), f"{len(got)} losses, and {len(want)} were recorded")
    errors = [abs(ours - theirs) for ours, theirs in zip(got, want, strict=True)]
    for step, error in enumerate(errors, 1):
        require(error < MAX_LOSS_ERROR, f"the loss at step {step} is off by {error:.1e}")
    rig.swav("export", run, "-o", run / "final.safetensors", "--with-head")
    weights, statistics = update_errors(recording, run / "final.safetensors")
    text = f"losses off by {max(errors):.0e}, weights {weights:.0e}, statistics {statistics:.0e}"
    require(weights < MAX_UPDATE_ERROR and statistics < MAX_UPDATE_ERROR, text)
    return text, {"loss_error": max(errors), "weight_error": weights, "statistic_error": statistics}


def parity(rig: Rig) -> Iterator[Row]:
    cases = ("swav", "swav_queue", "deepcluster_v2", "simclr")
    yield from rig.together({case: partial(replay, rig, case) for case in cases})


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


def task(rig: Rig, images: Path, head: str) -> list[str]:
    """Its keys, with made-up answers for images of 32 pixels."""
    folder, rows = rig.folder(), ["path,a,b"]
    for number, file in enumerate(sorted(images.glob("*/*"))):
        rows.append(f'"{file}",{number % 2},{number // 2 % 2}')
        stem = folder / file.parent.name / file.stem
        stem.parent.mkdir(exist_ok=True)
        stem.with_suffix(".txt").write_text(f"{number % 2} 0.5 0.5 0.4 0.6")
        mask = bytes(place // 7 % 3 for place in range(32 * 32))
        stem.with_suffix(".pgm").write_bytes(b"P5 32 32 255\n" + mask)
    words = [f"method={{name: supervised, head: {head}}}", "augment.crops=[{size: 32}]"]
    if head in ("segmentation", "ssd"):
        return [*words, "optim.lr=0.05", setting("data.targets", folder)]
    (folder / "table.csv").write_text("\n".join(rows))
    return [*words, setting("data.path", folder / "table.csv")]


def kill_and_resume(rig: Rig, images: Path, method: str, precision: str) -> Finding:
    own = [METHODS[method]] if method in METHODS else task(rig, images, method)
    job: list[object] = [TINY, setting("data.path", images), *own]
    words = [*job, f"precision={precision}", "deterministic=true", f"train.length={STEPS}steps"]
    words.append(f"checkpoint.every={STEPS_BETWEEN_SAVES}steps")
    unbroken = rig.train(*words)
    losses, skipped = column(unbroken, "loss"), sum(column(unbroken, "skipped_steps"))
    # fp16 skips some while it finds its loss scale.
    require(skipped <= (STEPS // 2 if precision == "fp16" else 0), f"{skipped} steps were skipped")

    # A wrong result would repeat itself too.
    (expected,) = column(rig.train(*job, "device=cpu", "train.length=1step"), "loss")
    is_near = math.isclose(losses[0], expected, rel_tol=MAX_FIRST_LOSS_ERROR)
    require(is_near, f"the first loss is {losses[0]:.4g}, and {expected:.4g} on a CPU in fp32")

    resumed, saved = kill_midway(rig, words)
    rig.run(*rig.training(resumed, *words))
    require("resuming from" in (resumed / "train.log").read_text(), "it started again from step 0")
    want, got = (read_tensors(checkpoints(run)[-1]) for run in (unbroken, resumed))
    others = sorted(name for name in want | got if want.get(name) != got.get(name))
    require(not others, f"after a resume, {len(others)} tensors differ: {', '.join(others[:3])}")
    require(column(resumed, "loss") == losses, "after a resume, the losses differ")
    figures = {"resumed_from": saved, "skipped_steps": skipped, "losses": losses}
    return f"killed, resumed from step {saved} of {STEPS}: the same bits", figures


def precisions_for(rig: Rig, method: str) -> tuple[str, ...]:
    if method in METHODS:
        return PRECISIONS
    # The detector's head is not tiny, and takes minutes on a CPU that has to emulate bfloat16.
    return ("auto",) if method == "ssd" and not rig.cards else ("bf16",)


def methods(rig: Rig) -> Iterator[Row]:
    images = rig.shapes(48, 8) / "train"
    checks: dict[str, Check] = {
        f"{method} in {precision}": partial(kill_and_resume, rig, images, method, precision)
        for method in [*METHODS, *TASKS]
        for precision in precisions_for(rig, method)
    }
    yield from rig.together(checks)


def agree_with_one_rank(rig: Rig, ranks: int) -> Finding:
    """For any number of ranks. Two steps, since rounding soon sends a tiny network elsewhere."""
    images = setting("data.path", rig.shapes(12 * ranks, 8) / "train")
    words = [TINY, images, METHODS["simclr"], "tf32=false", "deterministic=true"]
    words += ["train.length=2steps", f"train.batch_size={6 * ranks}"]
    want, got = (column(rig.train(*words, "--nproc", count), "loss") for count in (1, ranks))
    errors = [abs(ours - theirs) for ours, theirs in zip(got, want, strict=True)]
    require(all(error < MAX_LOSS_ERROR for error in errors), f"losses {got}, and {want} on one")
    return f"losses off one rank's by {max(errors):.0e}", {"loss_error": max(errors)}


def nccl(rig: Rig) -> Iterator[Row]:
    library, ranks = ("NCCL", len(rig.cards)) if rig.cards else ("Gloo", 2)
    alone: dict[str, Check] = {
        f"{case}, {library} alone": partial(replay, rig, case, "distributed.connect_alone=true")
        for case in ("swav_queue", "deepcluster_v2", "simclr")
    }
    yield from rig.together(alone)
    if ranks == 1:
        raise Skip("NCCL between cards needs two, and there is one")
    # One job at a time: ranks spin while they wait, and would keep another job's off the card.
    even = min(1 << ranks.bit_length() - 1, 8)  # The recordings' batch is 32.
    recorded = partial(replay, rig, "swav_queue", "--nproc", even)
    yield attempt(f"swav_queue, {library} on {even}", recorded)
    yield attempt(f"simclr, {library} on all {ranks}", partial(agree_with_one_rank, rig, ranks))


def learn(rig: Rig) -> Finding:
    images = rig.shapes(6000, 1000) if rig.cards else rig.shapes(2000, 500)
    words = [setting(f"monitor.knn.{part}", images / part) for part in ("train", "test")]
    if not rig.cards:
        words += ["train.length=300steps", "train.batch_size=64", "augment.crops.0.size=16"]
    run = rig.train("demo", setting("data.path", images / "train"), *words)
    before, *_, after = column(run, "knn_top1")
    text = f"kNN from {before:.1f}% to {after:.1f}%"
    require(after >= before + MIN_KNN_GAIN, f"{text}, and it must gain {MIN_KNN_GAIN} points")
    return text, {"knn_before": before, "knn_after": after}


def learning(rig: Rig) -> Iterator[Row]:
    yield attempt("the demo", partial(learn, rig))
