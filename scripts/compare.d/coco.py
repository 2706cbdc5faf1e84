"""Made-up COCO files, and pycocotools' metrics for them."""

import contextlib
import io
import json
import random
import time
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def write_case(folder: Path, seed: int, images: int, classes: int) -> tuple[Path, Path]:
    """Coarse numbers give ties in score and in overlap, and areas at the ends of their ranges."""
    draw = random.Random(seed)

    def box() -> list[int]:
        return [8 * draw.randrange(12) for _ in "xy"] + [8 * draw.randint(1, 16) for _ in "wh"]

    ids = draw.sample(range(1, 10 * images), images)
    objects: list[dict[str, Any]] = []
    found = []
    for image in ids:
        for _ in range(draw.randrange(12)):
            own, kind = box(), {"image_id": image, "category_id": 3 * draw.randrange(classes)}
            area, is_crowd = own[2] * own[3] * draw.choice([1, 1, 0.5]), draw.random() < 0.15
            objects.append(
                kind | {"id": len(objects) + 1, "bbox": own, "area": area, "iscrowd": int(is_crowd)}
            )
            for _ in range(draw.choice([0, 1, 2, 5, 12, 130] if classes < 10 else [2, 20])):
                near = [value + draw.choice([0, 0, 4, -4, 8]) for value in own]
                bbox = draw.choice([near, near, box()])
                found.append(kind | {"bbox": bbox, "score": draw.randrange(20) / 20})
    truth = {
        "info": {},
        "images": [{"id": image, "file_name": f"{image}.jpg"} for image in ids],
        "categories": [{"id": 3 * number, "name": str(number)} for number in range(classes + 1)],
        "annotations": objects,
    }
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "found.json").write_text(json.dumps(found))
    return folder / "truth.json", folder / "found.json"


def score(truth: Path, found: Path) -> dict[str, Any]:
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(truth)
        scoring = COCOeval(coco, coco.loadRes(str(found)), "bbox")
        start = time.perf_counter()
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return {
        "metrics": scoring.stats,
        "classes": scoring.eval["precision"][..., 0, -1].mean((0, 1)),
        "scoring_seconds": time.perf_counter() - start,
    }
