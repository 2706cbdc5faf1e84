"""A tiny run of any family, method or task, on generated images."""

import json
from functools import cache
from pathlib import Path

from rig import ROOT, Failure, Rig, setting

TINY = ROOT / "tests/fixtures/tiny.yaml"
TEACHER = json.dumps(str(ROOT / "tests/fixtures/released/1-swav"), ensure_ascii=False)
# Keys that make one smaller, or take it through more code. One that is not here has its defaults.
OWN_KEYS = {
    "vit_tiny": ["model={embed_dim: 64, depth: 4, patch_size: 4, layer_scale: true}"],
    "siglip_base": ["model={embed_dim: 64, heads: 2, mlp_dim: 96, depth: 4, patch_size: 4}"],
    "convnext_atto": ["model.patch_size=1"],
    "deepcluster_v2": ["method.prototypes=[6, 4, 5]"],
    "distill": [f"method={{teacher: {TEACHER}, target_dim: 8, patch_weight: 1}}"],
    "arcface": ["method={scale: 8, sample_classes: 0.9}"],
    "ssd": ["method={extra_channels: [16, 16], extra_widths: [8, 8]}"],
}
BANDS = ["data.channels=[2, 0]"]
SIDE = 32  # of the images


class Jobs:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.images = rig.shapes(48, 8, SIDE) / "train"
        self.table, self.masks, self.boxes = rig.folder() / "table.csv", rig.folder(), rig.folder()
        rows = ["path,a,b"]
        mask = b"P5 %d %d 255\n" % (SIDE, SIDE) + bytes(at // 7 % 3 for at in range(SIDE * SIDE))
        for number, file in enumerate(sorted(self.images.glob("*/*"))):
            rows.append(f'"{file}",{number % 2},{number // 2 % 2}')
            box = b"%d 0.5 0.5 0.4 0.6" % (number % 2)
            for folder, suffix, contents in ((self.masks, ".pgm", mask), (self.boxes, ".txt", box)):
                (folder / file.parent.name).mkdir(exist_ok=True)
                (folder / file.parent.name / file.name).with_suffix(suffix).write_bytes(contents)
        self.table.write_text("\n".join(rows))
        self.labels_for = cache(self.find_labels)

    def family(self, arch: str) -> list[object]:
        return [f"model.arch={arch}", *OWN_KEYS.get(arch, [])]

    def method(self, name: str) -> list[object]:
        own = OWN_KEYS.get(name, [])
        return [TINY, setting("data.path", self.images), f"method.name={name}", *own]

    def task(self, head: str, labels: tuple[Path, Path | None] | None = None) -> list[object]:
        images, targets = labels or self.labels_for(head)
        words = [*self.method("supervised"), f"method.head={head}", *OWN_KEYS.get(head, [])]
        words += [f"augment.crops=[{{size: {SIDE}}}]", "optim.lr=0.05"]
        words += [setting("data.path", images), setting("method.validation", images)]
        return [*words, setting("data.targets", targets)] if targets else words

    def find_labels(self, head: str) -> tuple[Path, Path | None]:
        """The images and any annotations of the first kind that the task takes."""
        kinds = [(self.images, None), (self.table, None)]
        reasons = []
        for labels in [*kinds, (self.images, self.masks), (self.images, self.boxes)]:
            try:
                self.rig.swav(*self.task(head, labels), "--dry-run")
            except Failure as failure:
                reasons.append(failure.log or str(failure))
            else:
                return labels
        raise Failure("it takes no class folders, table, masks or boxes", "\n".join(reasons))
