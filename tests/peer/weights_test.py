"""Compares the weight files of the swav-train named by $SWAV_TRAIN with PyTorch's own."""

import argparse
import os
import tempfile
import unittest
from pathlib import Path

import timm
import torch
import torchvision
from PIL import Image
from program import swav_train
from safetensors import safe_open
from safetensors.torch import load_file, save_file

CONFIG = """
precision: fp32
augment: {crops: [{size: 32, count: 2}]}
model: {hidden_dim: 16, feature_dim: 8}
method: {prototypes: 4}
train: {batch_size: 4, length: 1 step}
"""


class MakesFolder:
    """Leaves a trace if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def without_classifier(model):
    model.fc = torch.nn.Identity()
    return model


def load(file):
    return load_file(file) if file.suffix == ".safetensors" else torch.load(file, weights_only=True)


class WeightFiles(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        torch.manual_seed(0)

    def export(self, source, name, *flags):
        swav_train("export", source, "-o", self.folder / name, *flags)
        return load(self.folder / name)

    def train(self, name, *overrides):
        images = self.folder / "images"
        images.mkdir(exist_ok=True)
        for index in range(4):
            pixels = torch.randint(256, (32, 32, 3), dtype=torch.uint8)
            Image.fromarray(pixels.numpy()).save(images / f"{index}.png")
        config = self.folder / "config.yaml"
        config.write_text(CONFIG)
        swav_train(config, f"data.path={images}", f"output={self.folder / name}", *overrides)
        return self.folder / name

    def assert_same(self, got, want):
        torch.testing.assert_close(dict(got), dict(want), rtol=0, atol=0)

    def test_exports_load_strictly(self):
        for arch in ("resnet18", "resnet50"):
            with self.subTest(arch):
                run = self.train(arch, f"model.arch={arch}")
                weights = self.export(run, "out.safetensors")
                self.assert_same(self.export(run, "out.pth"), weights)
                model = without_classifier(torchvision.models.get_model(arch))
                model.load_state_dict(weights, strict=True)
                timm.create_model(arch, num_classes=0).load_state_dict(weights, strict=True)
                with safe_open(self.folder / "out.safetensors", "pt") as file:
                    self.assertEqual(file.metadata()["arch"], arch)

                with_head = self.export(run, "head.pth", "--with-head")
                self.assertEqual(with_head["prototypes.weight"].shape, (4, 8))
                with safe_open(next((run / "checkpoints").iterdir()), "pt") as file:
                    self.assert_same(with_head, {name: file.get_tensor(name) for name in with_head})

    def test_a_run_starts_from_published_layouts(self):
        for name, model in {
            "torchvision.pth": torchvision.models.resnet18(),
            "timm.safetensors": timm.create_model("resnet18"),
        }.items():
            with self.subTest(name):
                file = self.folder / name
                (torch.save if file.suffix == ".pth" else save_file)(model.state_dict(), file)
                still = ("optim.lr=1e-12", "schedule.name=constant")
                run = self.train(file.stem, "model.arch=resnet18", f"model.init={file}", *still)
                got = self.export(run, "out.pth")
                for key, want in without_classifier(model).named_parameters():
                    torch.testing.assert_close(got[key], want, rtol=0, atol=1e-7)

    def test_every_layout_is_read(self):
        blocks = torchvision.models.resnet.BasicBlock
        model = without_classifier(torchvision.models.ResNet(blocks, [1, 1, 1, 1]))
        model.to(memory_format=torch.channels_last)
        state = model.state_dict()
        training = {
            "epoch": 2**40,
            "best": torch.ones(1).numpy()[0],
            "args": argparse.Namespace(lr=0.6, crops={2, 6}, hook=MakesFolder(self.folder / "ran")),
            "state_dict": {f"module.{name}": tensor for name, tensor in state.items()},
            "optimizer": torch.optim.SGD(model.parameters()).state_dict(),
        }
        halves = {k: v.bfloat16() if v.is_floating_point() else v for k, v in state.items()}
        layouts = {
            "state dict": (state, state, 2),
            "parameters": (model.state_dict(keep_vars=True), state, 2),
            "training checkpoint": (training, state, 2),
            "protocol 5": (training, state, 5),
            "bfloat16": ({"model": halves}, halves, 2),
        }
        file = self.folder / "in.pth.tar"
        for name, (saved, want, protocol) in layouts.items():
            for is_zip in (True, False):
                with self.subTest(name, is_zip=is_zip):
                    torch.save(
                        saved, file, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip
                    )
                    self.assert_same(self.export(file, "out.safetensors"), want)
        self.assertFalse((self.folder / "ran").exists())

    def test_a_pickled_module_is_refused_with_a_remedy(self):
        file = self.folder / "module.pth"
        for is_zip in (True, False):
            torch.save(torch.nn.Linear(2, 2), file, _use_new_zipfile_serialization=is_zip)
            message = swav_train("export", file, "-o", self.folder / "out.pth", status=2)
            self.assertIn("state_dict()", message)


if __name__ == "__main__":
    unittest.main()
