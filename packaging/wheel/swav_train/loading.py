"""Has the program read a source, and builds the network that it describes."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch

from .network import Model
from .preprocess import Preprocess

PROGRAM = [sys.executable, "-m", "swav_train.launcher"]


def load(
    source: str | os.PathLike[str], *, with_head: bool | None = None, **flags: Any
) -> tuple[torch.nn.Module, Preprocess]:
    """A model in evaluation mode on the CPU, and what turns an image into its input.

    `source` is a run folder, a checkpoint, a weight file or "hf:OWNER/NAME". The model gives
    features, or with a head that was trained with labels, that head's output, whose names are in
    `model.classes`. `with_head` chooses otherwise. `flags` are those of `swav-train export`, such
    as image_size=112. Raises ValueError for a source that cannot be used.
    """
    words = []
    for name, value in flags.items():
        values = value if isinstance(value, list | tuple) else [value]
        texts = [str(each).lower() for each in values]
        if values is value and name not in ("mean", "std"):
            texts = [f"[{','.join(texts)}]"]
        words += ["--" + name.replace("_", "-"), *texts]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tensors.pth")
        command = [*PROGRAM, "export", "--graph", "-o", str(file), *words, "--", os.fspath(source)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            kind = ValueError if result.returncode == 2 else RuntimeError
            raise kind(result.stderr.strip().rpartition("error: ")[2])
        tensors = torch.load(file, weights_only=True)
    for line in result.stderr.splitlines():
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), stacklevel=2)

    graph = json.loads(result.stdout)
    if with_head is None:
        with_head = graph["has_labels"]
    if with_head and not graph["head"]:
        raise ValueError(f"{source} has no head; `swav-train fit` makes one")
    outputs = graph["head"] if with_head else [graph["features"]]
    record = graph["preprocessing"] | ({} if with_head else {"dense_view": []})
    size = None if graph["takes_any_size"] else record["image_size"]
    model = Model(graph["steps"], tensors, outputs, size)
    model.classes = graph["classes"] if with_head else []
    return model.eval(), Preprocess(**record)
