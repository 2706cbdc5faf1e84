"""Draws the kNN accuracy of runs against their training time, and prints where each ends."""

import argparse
import json
import re
from pathlib import Path

from matplotlib.figure import Figure


def read_curve(run: Path) -> list[tuple[float, float]]:
    """Minutes spent on steps so far and top-1, at each scoring."""
    (batch,) = re.findall(r"^  batch_size: (\d+)", (run / "config.yaml").read_text(), re.MULTILINE)
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    spans: list[tuple[int, int, float]] = []  # first step, end step, minutes a step
    for line in lines:
        if "images_per_second" in line:
            first = spans[-1][1] if spans else 0
            spans.append((first, line["step"], int(batch) / line["images_per_second"] / 60))

    def minutes(step: int) -> float:
        return sum((min(end, step) - first) * pace for first, end, pace in spans if first < step)

    return [(minutes(line["step"]), line["knn_top1"]) for line in lines if "knn_top1" in line]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/plot-knn", description=__doc__)
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="a run's folder")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .png or .svg file")
    arguments = parser.parse_args()

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for run in arguments.runs:
        if not (run / "metrics.jsonl").is_file() or not (curve := read_curve(run)):
            parser.error(f"{run} has no kNN scores; give the folder of a run with monitor.knn set")
        minutes, top1 = zip(*curve, strict=True)
        axes.plot(minutes, top1, marker="o", label=run.resolve().name.replace("$", r"\$"))
        print(f"{run}: {top1[-1]:.1f}% after {minutes[-1]:.1f} minutes")
    axes.set(xlabel="Minutes of training steps", ylabel="kNN top-1, %")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(arguments.output, dpi=110)


if __name__ == "__main__":
    main()
