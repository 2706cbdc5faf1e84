"""Runs what swav-train exports: in ONNX Runtime, timm and swav_train.load."""

import copy
import csv
import json
import os
import pickle
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import timm
import torch
from PIL import Image
from program import embed, features_of, swav_train
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from torchvision.transforms.functional import to_tensor

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "packaging" / "wheel"))
from swav_train import load, loading  # noqa: E402

SIZE = 32  # of the generated images
VIT = "arch: vit_tiny, embed_dim: 24, depth: 3, heads: 2, patch_size: 7"
# The models that timm can build, and then those that it cannot.
IN_TIMM = {
    "resnet18": "arch: resnet18, width: 64, stem: imagenet",
    "narrow": "arch: resnet10, width: 8, stem: imagenet",
    "narrow bottleneck": "arch: resnet50, width: 4, stem: imagenet",
    "group norm": "arch: resnet10, width: 64, stem: imagenet, norm: group",
    "vit": f"{VIT}, position_grid: 4",
    "dinov2": f"{VIT}, registers: 2, layer_scale: true, position_grid: 6, position_offset: 0.1",
}
MODELS = IN_TIMM | {
    "small stem": "arch: resnet10, width: 8, stem: small",
    "no pool": "arch: resnet10, width: 8, stem: imagenet_no_pool, norm: group, norm_groups: 2",
}


def assert_close(got, want):
    torch.testing.assert_close(torch.as_tensor(got), want, rtol=0, atol=1e-4)


class Deploy(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.enterClassContext(mock.patch.object(loading, "PROGRAM", [os.environ["SWAV_TRAIN"]]))
        swav_train("shapes", "-o", cls.folder, "--train", 40, "--test", 5)
        cls.images = cls.folder / "test"
        cls.files = {name: cls.train(name, f"model={{{keys}}}") for name, keys in MODELS.items()}
        cls.embedded = {
            name: embed(file, cls.images, cls.folder / "out") for name, file in cls.files.items()
        }

    @classmethod
    def train(cls, name, *keys):
        """Shaken, since as they start, LayerScale, tokens and biases would hide mistakes."""
        config = cls.folder / "tiny.yaml"
        config.write_text(
            "train: {length: 2 steps, batch_size: 8}\nmonitor: {report: false}\n"
            "precision: fp32\noptim: {lr: 0.001}\n"
        )
        run, file = cls.folder / name, cls.folder / f"{name}.safetensors"
        swav_train(
            config,
            f"data.path={cls.folder / 'train'}",
            f"output={run}",
            "model.hidden_dim=16",
            f"augment.crops=[{{size: {SIZE}, count: 2}}]",
            *keys,
        )
        swav_train("export", run, "-o", file, "--with-head")
        header = file.read_bytes()
        metadata = json.loads(header[8 : 8 + int.from_bytes(header[:8], "little")])["__metadata__"]
        torch.manual_seed(0)
        tensors = {
            key: tensor + 0.1 * torch.rand_like(tensor)
            if key.endswith(("bias", "gamma", "token", "tokens"))
            else tensor.clone()
            for key, tensor in load_file(file).items()
        }
        save_file(tensors, file, metadata)
        return file

    def run_onnx(self, source, rows, *flags):
        file = self.folder / "model.onnx"
        swav_train("export", source, "-o", file, *flags)
        onnx.checker.check_model(file, full_check=True)
        session = onnxruntime.InferenceSession(file)
        pixels = np.stack([to_tensor(Image.open(row["path"])) for row in rows])
        (together,) = session.run(None, {"pixels": pixels})
        (alone,) = session.run(None, {"pixels": pixels[:1]})
        assert_close(alone, torch.from_numpy(together[:1]))
        return torch.from_numpy(together), session.get_modelmeta().custom_metadata_map

    def assert_predicts(self, logits, classes, rows):
        probabilities, numbers = logits.softmax(1).max(1)
        self.assertEqual([classes[number] for number in numbers], [row["class"] for row in rows])
        assert_close([float(row["probability"]) for row in rows], probabilities)

    def test_onnx_and_python_give_embeds_features(self):
        for name, (want, rows) in self.embedded.items():
            with self.subTest(name):
                assert_close(self.run_onnx(self.files[name], rows)[0], want)
                model, preprocess = load(self.files[name])
                assert_close(features_of(model, rows, preprocess), want)

    def test_a_toy_backbone_and_task_need_no_code_to_be_exported(self):
        toys = str(Path(os.environ["SWAV_TRAIN"]).with_name("toy-train"))
        self.enterContext(mock.patch.dict(os.environ, SWAV_TRAIN=toys))
        self.enterContext(mock.patch.object(loading, "PROGRAM", [toys]))
        table = self.folder / "counts.csv"
        files = sorted(self.folder.glob("train/*/*.png"))
        table.write_text("path,count\n" + "".join(f"{f},{i % 4}\n" for i, f in enumerate(files)))
        keys = ["model.arch=toynet", "method={name: supervised, head: counts}"]
        file = self.train("toy", *keys, f"data.path={table}")
        features, rows = embed(file, self.images, self.folder / "toy-out")
        counts = torch.tensor([[float(row["count"])] for row in rows])
        assert_close(self.run_onnx(file, rows, "--no-head")[0], features)
        assert_close(self.run_onnx(file, rows)[0], counts)
        model, preprocess = load(file, with_head=True)
        assert_close(features_of(model, rows, preprocess), counts)

    def test_projection_heads(self):
        for name in ("narrow", "vit"):
            want, rows = embed(self.files[name], self.images, self.folder / "out", "--with-head")
            assert_close(self.run_onnx(self.files[name], rows, "--with-head")[0], want)
            model, preprocess = load(self.files[name], with_head=True)
            assert_close(features_of(model, rows, preprocess), want)

    def test_classifiers_predict_alike_everywhere(self):
        sources = {
            "arcface": self.train(
                "arcface",
                f"model={{{MODELS['narrow']}}}",
                "method={name: supervised, head: arcface, scale: 8}",
            )
        }
        for name in ("narrow", "dinov2"):
            sources[name] = self.folder / f"{name}-fit.safetensors"
            swav_train("fit", self.files[name], self.folder / "train", "-o", sources[name])
        for name, source in sources.items():
            with self.subTest(name):
                swav_train("predict", source, self.images, "-o", self.folder / "out")
                rows = list(
                    csv.DictReader((self.folder / "out/predictions.csv").read_text().splitlines())
                )
                logits, metadata = self.run_onnx(source, rows)
                self.assert_predicts(logits, json.loads(metadata["classes"]), rows)
                model, preprocess = load(source)
                self.assert_predicts(features_of(model, rows, preprocess), model.classes, rows)
                if name == "arcface":
                    continue
                model, transform = self.in_timm(source)
                self.assert_predicts(
                    features_of(model, rows, transform), model.pretrained_cfg["label_names"], rows
                )
                self.assert_predicts(
                    logits,
                    json.loads(metadata["classes"]),
                    embed(self.folder / "hub", self.images, self.folder / "out")[1],
                )

    def in_timm(self, source, *flags):
        swav_train("export", source, "-o", self.folder / "hub", "--hub", *flags)
        model = timm.create_model(f"local-dir:{self.folder / 'hub'}", pretrained=True)
        return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def test_timm_loads_a_hub_folder_and_so_do_we(self):
        for name, (want, rows) in self.embedded.items():
            with self.subTest(name):
                if name not in IN_TIMM:
                    said = swav_train(
                        "export", self.files[name], "-o", self.folder / "no", "--hub", status=2
                    )
                    self.assertIn("stride 4", said)
                    self.assertFalse((self.folder / "no").exists())
                    continue
                model, transform = self.in_timm(self.files[name])
                assert_close(features_of(model, rows, transform), want)
                assert_close(embed(self.folder / "hub", self.images, self.folder / "out")[0], want)

    def test_a_loaded_model_is_an_ordinary_module(self):
        model, preprocess = load(self.files["resnet18"])
        timm.create_model("resnet18", num_classes=0).load_state_dict(model.state_dict())
        for name in ("resnet18", "dinov2"):
            model = pickle.loads(pickle.dumps(copy.deepcopy(load(self.files[name])[0]))).train()
            model(torch.rand(2, 3, SIZE, SIZE)).square().mean().backward()
            self.assertTrue(all(each.grad is not None for each in model.parameters()))
        self.assertEqual(model(torch.rand(1, 3, 2 * SIZE, SIZE)).shape, (1, 24))
        with self.assertRaisesRegex(ValueError, "8-bit"):
            preprocess(Image.new("I;16", (SIZE, SIZE)))
        with self.assertRaisesRegex(ValueError, "nowhere"):
            load("-nowhere")

    def test_preprocessing_is_the_programs(self):
        photo = self.folder / "photo.png"
        noise = np.random.default_rng(0).integers(256, size=(9, 13, 3), dtype=np.uint8)
        picture = Image.fromarray(noise).resize((131, 90), Image.BICUBIC)
        picture.save(photo)
        want, _ = embed(
            self.files["vit"], photo, self.folder / "out", "--image-size", 42, "--resize", 50
        )
        model, preprocess = load(self.files["vit"], image_size=42, resize=50)
        for image in (photo, picture, np.asarray(picture)):
            torch.testing.assert_close(model(preprocess(image)[None]), want, rtol=0, atol=0.02)

    def test_fit_is_scikit_learns_logistic_regression(self):
        file, train = self.folder / "fitted.safetensors", self.folder / "train"
        said = swav_train("fit", self.files["narrow"], train, "-o", file)
        penalty = float(said.split("penalty of ")[1].split()[0])
        features, rows = embed(file, train, self.folder / "out")
        variance = features.var(0, correction=0)
        scaled = (features - features.mean(0)) / ((variance + variance.mean()) / 2).sqrt()
        labels = [Path(row["path"]).parent.name for row in rows]
        shares = np.array([labels.count(label) ** -0.75 for label in labels])
        peer = LogisticRegression(C=1 / penalty, tol=1e-8, max_iter=1000)
        peer.fit(scaled.double(), labels, sample_weight=shares / shares.mean())
        weights = load_file(file)
        got = (features @ weights["fc.weight"].T + weights["fc.bias"]).softmax(1)
        np.testing.assert_allclose(got, peer.predict_proba(scaled.double()), atol=0.01)


if __name__ == "__main__":
    unittest.main()
