"""Compares the vision transformers of the swav-train named by $SWAV_TRAIN with their libraries'."""

import tempfile
import unittest
from pathlib import Path

import timm
import torch
import transformers
from PIL import Image
from program import embed, features_of, swav_train
from safetensors.torch import load_file, save_file
from torchvision import transforms

TO_TENSOR = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)
OWN_SIZE = 56
SIZES = (OWN_SIZE, 28, 84)  # The table of positions is kept, shrunk and enlarged.

TIMM_MODELS = {
    "vit_tiny_patch16_224": {"patch_size": 7},
    "vit_small_patch14_dinov2": {},
    "vit_base_patch14_reg4_dinov2": {},
}
TRANSFORMERS_MODELS = {
    transformers.ViTModel: ({"intermediate_size": 384}, {"add_pooling_layer": False}),
    transformers.Dinov2Model: ({}, {}),
    transformers.Dinov2WithRegistersModel: ({"num_register_tokens": 2}, {}),
}


@torch.no_grad()
def shaken(model):
    """As they start, LayerScale, the tokens and the biases would hide any mistake."""
    for name, parameter in model.named_parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.03 if "weight" in name else 0.3)
    return model


class ClassToken(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model
        is_vit = isinstance(model, transformers.ViTModel)
        self.options = {"interpolate_pos_encoding": True} if is_vit else {}

    def forward(self, pixels):
        return self.model(pixels, **self.options).last_hidden_state[:, 0]


class VisionTransformers(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        torch.manual_seed(0)

    def assert_same_features(self, source, model, size):
        images = self.folder / str(size)
        images.mkdir(exist_ok=True)
        for index in range(2):
            pixels = torch.randint(256, (size, size, 3), dtype=torch.uint8)
            Image.fromarray(pixels.numpy()).save(images / f"{index}.png")
        got, rows = embed(source, images, self.folder / "out", "--image-size", size)
        torch.testing.assert_close(got, features_of(model, rows, TO_TENSOR), rtol=0, atol=1e-4)

    def export(self, source, library):
        swav_train(
            "export", source, "-o", self.folder / "out.safetensors", "--no-head", "--names", library
        )
        return load_file(self.folder / "out.safetensors")

    def timm_model(self, name):
        options = {"img_size": OWN_SIZE, "depth": 3, "dynamic_img_size": True, "num_classes": 0}
        return shaken(timm.create_model(name, **options, **TIMM_MODELS[name]))

    def test_timm_both_ways(self):
        file = self.folder / "timm.safetensors"
        for name in TIMM_MODELS:
            with self.subTest(name):
                model = self.timm_model(name)
                save_file(model.state_dict(), file)
                for size in SIZES:
                    self.assert_same_features(file, model, size)
                again = self.timm_model(name)
                again.load_state_dict(self.export(file, "timm"), strict=True)
                self.assert_same_features(file, again, OWN_SIZE)

    def test_transformers_both_ways(self):
        shape = {"hidden_size": 96, "num_hidden_layers": 3, "num_attention_heads": 4}
        for kind, (keys, options) in TRANSFORMERS_MODELS.items():
            with self.subTest(kind.__name__):
                config = kind.config_class(image_size=OWN_SIZE, patch_size=14, **shape, **keys)
                model = shaken(kind(config, **options))
                saved = self.folder / kind.__name__
                model.save_pretrained(saved)
                for size in SIZES:
                    self.assert_same_features(saved, ClassToken(model), size)

                exported = self.export(saved, "transformers")
                want = load_file(saved / "model.safetensors")
                self.assertEqual(exported.keys(), want.keys())
                save_file(exported, saved / "model.safetensors", {"format": "pt"})
                again, info = kind.from_pretrained(saved, output_loading_info=True, **options)
                self.assertFalse(any(info.values()), info)
                self.assert_same_features(saved, ClassToken(again), OWN_SIZE)

    def test_dinov2s_own_layout_both_ways(self):
        """It has timm's names and a mask token, and resizes its positions in a way of its own."""
        model = self.timm_model("vit_small_patch14_dinov2")
        state = {**model.state_dict(), "mask_token": torch.zeros(1, model.embed_dim)}
        file = self.folder / "dinov2_vits14_pretrain.pth"
        torch.save(state, file)
        torch.testing.assert_close(self.export(file, "dinov2"), state, rtol=0, atol=0)

        table = state["pos_embed"][:, 1:].unflatten(1, (4, 4)).permute(0, 3, 1, 2)
        table = torch.nn.functional.interpolate(table, scale_factor=6.1 / 4, mode="bicubic")
        table = torch.cat([state["pos_embed"][:, :1], table.flatten(2).transpose(1, 2)], 1)
        larger = timm.create_model("vit_small_patch14_dinov2", img_size=84, depth=3)
        larger.load_state_dict({**model.state_dict(), "pos_embed": table})
        self.assert_same_features(file, larger, 84)


if __name__ == "__main__":
    unittest.main()
