"""ConvNeXt, MobileNetV3, EfficientNet, SigLIP and SwiGLU against their libraries."""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import onnxruntime
import timm
import torch
import transformers
from PIL import Image
from program import embed, swav_train
from safetensors.torch import load_file, save_file
from torchvision.transforms.functional import normalize, to_tensor
from vit_test import shaken

sys.path.insert(0, str(Path(__file__).parents[2] / "packaging" / "wheel"))
from swav_train import load, loading  # noqa: E402

SIZE = 64
ODD_SIZE = 75  # TensorFlow pads it in another way, and it leaves part of a patch.
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
SMALL = {"img_size": SIZE, "embed_dim": 48, "depth": 3, "num_heads": 2, "dynamic_img_size": True}

# These go through every export too.
IN_TIMM = {
    "convnext_atto": {},
    "convnextv2_atto": {"patch_size": 3},
    "mobilenetv3_small_050": {},
    "tf_mobilenetv3_large_075": {},
    "tf_efficientnet_b0": {},
    "vit_giant_patch14_reg4_dinov2": SMALL | {"patch_size": 16},
    "vit_base_patch16_siglip_224": SMALL,
    "vit_so400m_patch16_siglip_256": SMALL,
}
OTHER_SIZES = ["convnext_tiny", "mobilenetv3_small_100", "mobilenetv3_large_100", "efficientnet_b2"]


def calibrated(model):
    """With the statistics that batch norm starts with, all images would get the same features."""
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    shaken(model)
    for norm in norms:
        norm.momentum = 1
        norm.weight.uniform_(0.5, 1)
    if norms:
        noise = torch.nn.functional.interpolate(torch.randn(16, 3, 20, 20), SIZE, mode="bilinear")
        model.train()(2 * noise)
    for norm in norms:
        norm.running_var.add_(0.1 * norm.running_var.mean())  # or rounding errors would grow
    return model.eval()


def transformers_models():
    tiny = {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": SIZE}
    atto = {"hidden_sizes": [40, 80, 160, 320], "depths": [2, 2, 6, 2]}
    b0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280}
    for kind, keys in {
        transformers.ConvNextModel: atto,
        transformers.ConvNextV2Model: atto,
        transformers.EfficientNetModel: b0,
        transformers.SiglipVisionModel: tiny | {"intermediate_size": 100},
        transformers.Dinov2Model: tiny | {"patch_size": 16, "use_swiglu_ffn": True},
    }.items():
        yield calibrated(kind(kind.config_class(**keys)))


class Families(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.object(loading, "PROGRAM", [os.environ["SWAV_TRAIN"]]))
        self.enterContext(torch.no_grad())
        torch.manual_seed(0)
        self.pixels = {}
        for size in (SIZE, ODD_SIZE):
            (self.folder / str(size)).mkdir()
            pictures = [
                Image.fromarray(torch.randint(256, (side, side, 3), dtype=torch.uint8).numpy())
                for side in (8, 40)
            ]
            pictures = [picture.resize((size, size)) for picture in pictures]
            for number, picture in enumerate(pictures):
                picture.save(self.folder / f"{size}/{number}.png")
            self.pixels[size] = torch.stack([to_tensor(picture) for picture in pictures])

    def assert_close(self, got, want):
        self.assertGreater((want[0] - want[1]).abs().max(), 0.01)
        torch.testing.assert_close(torch.as_tensor(got), want, rtol=1e-4, atol=1e-4)

    def flags(self, size):
        return ["--image-size", size, "--mean", *MEAN, "--std", *STD]

    def assert_embeds_as(self, source, forward, size=SIZE):
        got, _ = embed(source, self.folder / str(size), self.folder / "out", *self.flags(size))
        want = forward(normalize(self.pixels[size], MEAN, STD))
        self.assert_close(got, want)
        return want

    def save_from_timm(self, name, **arguments):
        model = calibrated(timm.create_model(name, num_classes=0, **arguments))
        folder = self.folder / name
        folder.mkdir()
        save_file(model.state_dict(), folder / "model.safetensors")
        config = {"architecture": name, "model_args": arguments}
        (folder / "config.json").write_text(json.dumps(config))
        return model, folder

    def export(self, source, name, *flags):
        swav_train("export", source, "-o", self.folder / name, "--no-head", *flags)
        return self.folder / name

    def test_timm_both_ways_and_onnx(self):
        for name, arguments in IN_TIMM.items():
            with self.subTest(name):
                model, saved = self.save_from_timm(name, **arguments)
                self.assert_embeds_as(saved, model)
                if not name.startswith("vit"):
                    self.assert_embeds_as(saved, model, ODD_SIZE)
                again = timm.create_model(name, num_classes=0, **arguments).eval()
                again.load_state_dict(load_file(self.export(saved, "out.safetensors")))
                self.assert_embeds_as(self.folder / "out.safetensors", again)

                hub = self.export(saved, "hub", "--hub", *self.flags(SIZE))
                self.assert_embeds_as(hub, timm.create_model(f"local-dir:{hub}", True).eval())
                want = self.assert_embeds_as(
                    saved, load(saved, image_size=SIZE)[0].eval(), ODD_SIZE
                )
                file = self.export(saved, "out.onnx", *self.flags(ODD_SIZE))
                pixels = {"pixels": self.pixels[ODD_SIZE].numpy()}
                self.assert_close(onnxruntime.InferenceSession(file).run(None, pixels)[0], want)

    def test_other_sizes(self):
        for name in OTHER_SIZES:
            with self.subTest(name):
                model, saved = self.save_from_timm(name)
                self.assert_embeds_as(saved, model)

    def test_every_architecture_has_timms_tensors(self):
        """A dry run counts the parameters, without making them."""
        reference = swav_train("options", "--markdown", wants_output=True)
        row = next(line for line in reference.splitlines() if line.startswith("| `model.arch`"))
        names = row.split("one of ")[1].split(" |")[0].split(", ")
        names = [name for name in names if name.startswith(("convnext", "mobile", "efficient"))]
        self.assertGreater(len(names), 25)
        for name in names:
            with self.subTest(name):
                with torch.device("meta"):
                    model = timm.create_model(name, num_classes=0)
                said = swav_train(
                    "simclr",
                    f"data.path={self.folder / str(SIZE)}",
                    f"model={{arch: {name}, hidden_dim: 0, feature_dim: 1}}",
                    "train.batch_size=2",
                    f"output={self.folder / 'run'}",
                    "--dry-run",
                    wants_output=True,
                )
                count = (
                    sum(each.numel() for each in model.parameters()) + model.head_hidden_size + 1
                )
                self.assertIn(f"# parameters: {count}\n", said)

    def test_transformers_both_ways(self):
        for model in transformers_models():
            with self.subTest(type(model).__name__):
                saved = self.folder / type(model).__name__
                model.save_pretrained(saved)
                want = self.assert_embeds_as(saved, lambda x, own=model: own(x).pooler_output)
                exported = self.export(saved, "out.safetensors", "--names", "transformers")
                save_file(load_file(exported), saved / "model.safetensors", {"format": "pt"})
                again, info = type(model).from_pretrained(saved, output_loading_info=True)
                self.assertFalse(any(info.values()), info)
                pixels = normalize(self.pixels[SIZE], MEAN, STD)
                self.assert_close(again.eval()(pixels).pooler_output, want)

    def test_a_siglip_classifier_of_the_mean_patch_is_left_out(self):
        tiny = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.SiglipConfig(vision_config=tiny | {"image_size": SIZE}, num_labels=3)
        transformers.SiglipForImageClassification(config).save_pretrained(self.folder / "tuned")
        words = ["predict", self.folder / "tuned", self.folder / str(SIZE), "-o", self.folder / "p"]
        self.assertIn("mean of the patches", swav_train(*words, status=2))

    def test_other_variants_are_refused_by_name(self):
        for name in (
            "convnext_atto_ols",
            "convnext_atto_rms",
            "tf_mobilenetv3_small_minimal_100",
            "mobilenetv3_rw",
            "mobilenetv2_050",
            "efficientnet_lite0",
        ):
            with self.subTest(name):
                _, saved = self.save_from_timm(name)
                images = self.folder / str(SIZE)
                said = swav_train("embed", saved, images, "-o", self.folder / "out", status=2)
                self.assertIn(f"architecture `{name}`", said)
                (saved / "config.json").unlink()
                swav_train("embed", saved, images, "-o", self.folder / "out", status=2)


if __name__ == "__main__":
    unittest.main()
