"""The parts of scripts/gpu-check that compare training with recorded runs and see it learn."""

import json
from collections.abc import Iterator
from functools import partial

from jobs import TINY
from rig import ROOT, Check, Finding, Rig, Row, Skip, attempt, column, require, setting
from weights import update_errors

RECORDINGS = ROOT / "tests/fixtures/parity"
MAX_LOSS_ERROR, MAX_UPDATE_ERROR = 2e-3, 1e-2  # as in tests/train/parity_test.cpp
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


def agree_with_one_rank(rig: Rig, ranks: int) -> Finding:
    """For any number of ranks. Two steps, since rounding soon sends a tiny network elsewhere."""
    images = setting("data.path", rig.shapes(12 * ranks, 8) / "train")
    words = [TINY, images, "method.name=simclr", "tf32=false", "deterministic=true"]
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
        raise Skip("NCCL between GPUs needs two, and there is one")
    # One job at a time: ranks spin while they wait, and would keep another job's off the GPU.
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
