"""What `fit` makes from patches, against ONNX Runtime, swav_train.load and scikit-learn."""

import csv
import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import torch
from PIL import Image
from program import swav_train
from sklearn import metrics

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "packaging" / "wheel"))
from swav_train import load, loading  # noqa: E402

BACKBONES = {
    "resnet": "model={arch: resnet10, width: 8, stem: imagenet}",
    "vit": "model={arch: vit_tiny, embed_dim: 24, depth: 4, heads: 2, patch_size: 8}",
}


class Inspection(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.object(loading, "PROGRAM", [os.environ["SWAV_TRAIN"]]))
        self.enterContext(torch.no_grad())
        self.file = self.folder / "fitted.safetensors"
        random = np.random.default_rng(0)
        for part, count in {"train/good": 30, "test/good": 10, "test/spot": 10}.items():
            for number in range(count):
                # Oblong, and larger than the model sees them.
                pixels = random.normal(120, 25, (150, 310, 3))
                mask = np.zeros(pixels.shape[:2])
                if "spot" in part:
                    left = random.integers(290)
                    mask[10:26, left : left + 16] = 255
                    self.save(f"ground_truth/spot/{number}_mask.png", mask)
                pixels[..., 0] += mask * number / 40
                self.save(f"{part}/{number}.png", pixels)

    def save(self, name, array):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array.clip(0, 255).astype("uint8")).save(self.folder / name)

    def fitted(self, name, images, *flags):
        """For each test image: its row, and what ONNX Runtime and the module give."""
        run, out = self.folder / name, self.folder / f"{name}.out"
        keys = ["train={length: 1 step, batch_size: 8}", "augment.crops=[{size: 64, count: 2}]"]
        keys += [f"data.path={self.folder}/train", f"output={run}", "monitor.report=false"]
        swav_train("simclr", BACKBONES[name], *keys)
        swav_train("fit", run, self.folder / images, "-o", self.file, "--image-size", 160, *flags)
        swav_train("predict", self.file, self.folder / "test", "-o", out)
        swav_train("export", self.file, "-o", out / "model.onnx")
        onnx.checker.check_model(out / "model.onnx", full_check=True)
        session = onnxruntime.InferenceSession(out / "model.onnx")
        model, preprocess = load(self.file)
        for row in csv.DictReader((out / "predictions.csv").read_text().splitlines()):
            pixels = np.asarray(Image.open(row["path"]), np.float32).transpose(2, 0, 1)[None] / 255
            yield row, session.run(None, {"pixels": pixels}), model(preprocess(row["path"])[None])

    def test_an_anomaly_detectors_scores_maps_and_metrics(self):
        for name in BACKBONES:
            labels, scores, maps, masks = [], [], [], []
            for row, (score, heat), (own, _) in self.fitted(name, "train/good", "--anomaly"):
                np.testing.assert_allclose([score[0], own[0]], float(row["score"]), rtol=0.02)
                path = Path(row["path"])
                saved = self.folder / f"{name}.out/heatmaps" / path.parent.name / path.name
                levels = np.asarray(Image.open(saved))
                np.testing.assert_allclose(levels / 127, heat[0, 0].clip(0, 2), atol=0.05)
                mask = self.folder / f"ground_truth/{path.parent.name}/{path.stem}_mask.png"
                labels.append(mask.exists())
                scores.append(float(row["score"]))
                maps.append(heat.ravel())
                masks.append(np.ravel(Image.open(mask) if labels[-1] else 0 * levels) > 0)
            got = swav_train("eval", self.file, "--test", self.folder, "--json")
            self.assertAlmostEqual(got["auroc"], 100 * metrics.roc_auc_score(labels, scores))
            of_pixels = metrics.roc_auc_score(np.concatenate(masks), np.concatenate(maps))
            self.assertAlmostEqual(got["pixel_auroc"], 100 * of_pixels, delta=0.3)

    def test_a_classifier_of_patches(self):
        for name in BACKBONES:
            for row, (logits,), own in self.fitted(name, "test", "--pooling", "patches"):
                for each in (torch.from_numpy(logits), own):
                    share = each[0].softmax(0)[["good", "spot"].index(row["class"])]
                    self.assertAlmostEqual(share.item(), float(row["probability"]), delta=0.02)


if __name__ == "__main__":
    unittest.main()
