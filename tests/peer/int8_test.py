"""What `export --int8` reports is what ONNX Runtime gives, in its integer kernels."""

import collections
import re
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import timm
import torch
from families_test import SIZE, SMALL, calibrated
from PIL import Image
from program import swav_train
from safetensors.torch import save_file

MODELS = {
    "resnet18": {},
    "mobilenetv3_small_050": {},
    "convnext_atto": {},
    "vit_base_patch16_siglip_224": SMALL,
    "vit_small_patch16_224": SMALL,
}


class Int8(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(torch.no_grad())
        torch.manual_seed(0)
        swav_train("shapes", "-o", self.folder, "--train", 128, "--test", 64)

    def run_onnx(self, file):
        """Its features for the test images, and the operators that the runtime ran."""
        onnx.checker.check_model(file, full_check=True)
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(self.folder / "optimised.onnx")
        options.log_severity_level = 3
        pictures = [Image.open(path) for path in sorted(self.folder.glob("test/*/*.png"))]
        pixels = np.stack(pictures).astype(np.float32).transpose(0, 3, 1, 2) / 255
        (features,) = onnxruntime.InferenceSession(file, options).run(None, {"pixels": pixels})
        nodes = onnx.load(options.optimized_model_filepath).graph.node
        return features, collections.Counter(node.op_type for node in nodes)

    def test_the_report_holds_in_onnx_runtime(self):
        for name, arguments in MODELS.items():
            with self.subTest(name):
                model = calibrated(timm.create_model(name, num_classes=0, **arguments))
                source = self.folder / f"{name}.safetensors"
                save_file(model.state_dict(), source)
                export = ["export", source, "--image-size", SIZE]
                export += ["--heads", 2] if arguments else []
                swav_train(*export, "-o", self.folder / "float.onnx")
                export += ["-o", self.folder / "int8.onnx", "--int8", self.folder / "train"]
                said = swav_train(*export, "--min-r2", 0.95, wants_output=True)
                layers, r2 = re.match(r"(\d+) of .* R² of (\S+)", said).groups()

                want, _ = self.run_onnx(self.folder / "float.onnx")
                got, operators = self.run_onnx(self.folder / "int8.onnx")
                error = np.square(got - want).mean() / want.var(0).mean()
                self.assertGreater(error, 0)
                self.assertLess(error, 2 * (1 - float(r2)) + 0.001)
                self.assertGreater(error, (1 - float(r2)) / 2 - 0.001)
                in_integers = operators["QLinearConv"] + operators["MatMulIntegerToFloat"]
                self.assertEqual(in_integers, int(layers))
