"""Reads what the swav-train named by $SWAV_TRAIN writes with NumPy, PyTorch and TensorBoard."""

import io
import json
import tempfile
import unittest
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
from PIL import Image
from program import embed, features_of, swav_train
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torchvision import transforms

TINY = Path(__file__).parents[1] / "fixtures" / "tiny.yaml"


class Outputs(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        swav_train("shapes", "-o", self.folder, "--train", 12, "--test", 1)
        self.images = self.folder / "train"

    def train(self, name, *overrides):
        swav_train(TINY, f"data.path={self.images}", f"output={self.folder / name}", *overrides)
        return self.folder / name

    def test_exports_give_the_same_features(self):
        normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.228, 0.224, 0.225])
        transform = transforms.Compose([transforms.ToTensor(), normalise])
        for arch in ("resnet18", "resnet50"):
            run = self.train(
                arch,
                f"model={{arch: {arch}, width: 64, stem: imagenet}}",
                "augment.crops=[{size: 32, count: 2}]",
                "train.length=3steps",
            )
            file = self.folder / "backbone.safetensors"
            swav_train("export", run, "-o", file)
            got, rows = embed(file, self.images, self.folder / "out")
            reference = torchvision.models.get_model(arch)
            reference.fc = torch.nn.Identity()
            for model in (reference, timm.create_model(arch, num_classes=0)):
                with self.subTest(arch, model=type(model).__module__):
                    model.load_state_dict(load_file(file), strict=True)
                    want = features_of(model, rows, transform)
                    torch.testing.assert_close(got, want, rtol=0, atol=1e-4)

    def test_clusters_are_the_nearest_prototypes(self):
        run = self.train("run")
        swav_train("export", run, "-o", self.folder / "all.safetensors", "--with-head")
        weights = load_file(self.folder / "all.safetensors")
        nn = torch.nn
        head = nn.Sequential(nn.Linear(32, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 8))
        head.load_state_dict({key: weights[f"projection_head.{key}"] for key in head.state_dict()})
        features, rows = embed(run, self.images, self.folder / "out")
        embeddings = nn.functional.normalize(head.eval()(features))
        scores, clusters = (embeddings @ weights["prototypes.weight"].T).max(1)
        self.assertEqual([int(row["cluster"]) for row in rows], clusters.tolist())
        got = torch.tensor([float(row["score"]) for row in rows])
        torch.testing.assert_close(got, scores, rtol=0, atol=1e-5)

    def test_tensorboard_reads_a_resumed_run(self):
        saving = "checkpoint={every: 4 steps, keep: 9}"
        run = self.train("run", saving)
        for lost in sorted((run / "checkpoints").iterdir())[1:]:
            lost.unlink()
        self.train("run", saving, "train.log_every=3steps")
        lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        self.assertEqual([line["step"] for line in lines], [1, 2, 3, 4, 6, 9, 10])

        events = EventAccumulator(str(run / "tensorboard")).Reload()
        for field in lines[0].keys() - {"step"}:
            got = [(event.step, event.value) for event in events.Scalars(field)]
            want = [(line["step"], np.float32(line[field])) for line in lines]
            self.assertEqual(got, want, field)
        (sheet,) = events.Images("crops")
        size = Image.open(io.BytesIO(sheet.encoded_image_string)).size
        self.assertEqual(size, (sheet.width, sheet.height))


if __name__ == "__main__":
    unittest.main()
