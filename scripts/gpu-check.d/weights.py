"""Reads and compares small safetensors files, with the standard library alone."""

import json
import math
from array import array
from pathlib import Path
from typing import NamedTuple


class Stored(NamedTuple):
    dtype: str
    shape: list[int]
    data: bytes


def read_tensors(file: Path) -> dict[str, Stored]:
    contents = file.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    header, data = json.loads(contents[8:start]), contents[start:]
    return {
        name: Stored(entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
        if name != "__metadata__"
    }


def read_floats(file: Path) -> dict[str, list[float]]:
    """Prototypes get unit length, since the recordings hold them before that step."""
    floats = {}
    for name, (dtype, shape, data) in read_tensors(file).items():
        if dtype != "F32":
            continue
        values = array("f", data).tolist()
        if name.startswith("prototypes"):
            rows = [values[i : i + shape[1]] for i in range(0, len(values), shape[1])]
            values = [value / math.hypot(*row) for row in rows for value in row]
        floats[name] = values
    return floats


def update_errors(recording: Path, result: Path) -> tuple[float, float]:
    """The distance from the recorded final values, over the distance that those moved in training:
    for the weights, and for batch norm's statistics."""
    first, want = (read_floats(recording / f"{name}.safetensors") for name in ("init", "final"))
    got = read_floats(result)

    def error(of_statistics: bool) -> float:
        names = [name for name in want if ("running_" in name) == of_statistics]
        missed, moved = (
            math.hypot(*(math.dist(other[name], want[name]) for name in names))
            for other in (got, first)
        )
        return missed / moved

    return error(False), error(True)
