"""An ONNX file and swav_train.load see a file of any size as the program does."""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import tifffile
import torch
from PIL import Image
from program import embed, swav_train

sys.path.insert(0, str(Path(__file__).parents[2] / "packaging" / "wheel"))
from swav_train import load, loading  # noqa: E402

SIZES = [(131, 90), (20, 150), (32, 32), (40, 40), (9, 13), (301, 47)]
RESNET = "model={arch: resnet10, width: 8}"
VIT = "model={arch: vit_tiny, embed_dim: 24, depth: 4, heads: 2, patch_size: 8, position_grid: 4}"
CONFIG = """
precision: fp32
augment: {crops: [{size: 32, count: 2}]}
optim: {lr: 0.001}
train: {length: 2 steps, batch_size: 6}
monitor: {report: false}
"""


def assert_alike(got, want, share=0.002):
    """Within a share of the largest value: a few pixels round to the next level."""
    np.testing.assert_allclose(got, want, rtol=0, atol=share * float(abs(want).max()))


class Preprocessing(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.object(loading, "PROGRAM", [os.environ["SWAV_TRAIN"]]))
        self.enterContext(torch.no_grad())
        self.random = np.random.default_rng(0)
        self.images, self.out = self.folder / "images", self.folder / "out"
        self.images.mkdir()

    def pictures(self):
        for number, size in enumerate(SIZES):
            coarse = Image.fromarray(self.random.integers(200, size=(5, 5, 3), dtype=np.uint8))
            grain = self.random.integers(50, size=(*size[::-1], 3), dtype=np.uint8)
            yield self.images / str(number), np.asarray(coarse.resize(size, Image.BILINEAR)) + grain

    def photos(self):
        for stem, pixels in self.pictures():
            Image.fromarray(pixels).save(stem.with_suffix(".png"))

    def train(self, *keys):
        (self.folder / "tiny.yaml").write_text(CONFIG)
        run = Path(tempfile.mkdtemp(dir=self.folder))
        swav_train(self.folder / "tiny.yaml", f"data.path={self.images}", f"output={run}", *keys)
        return run

    def session(self, source, *flags):
        swav_train("export", source, "-o", self.folder / "model.onnx", *flags)
        onnx.checker.check_model(self.folder / "model.onnx", full_check=True)
        session = onnxruntime.InferenceSession(self.folder / "model.onnx")

        def run(pixels):
            return session.run(None, {"pixels": np.float32(pixels).transpose(2, 0, 1)[None]})[0][0]

        return run, session.get_modelmeta().custom_metadata_map

    def test_both_views_of_images_of_any_size(self):
        self.photos()
        for keys in RESNET, VIT:
            source = self.train(keys)
            for flags in {}, {"resize": 40}:
                words = [word for key, value in flags.items() for word in (f"--{key}", value)]
                features, rows = embed(source, self.images, self.out, *words)
                run, facts = self.session(source, *words)
                record = json.loads(facts["preprocessing"])
                self.assertEqual(record["view"], "center" if flags else "whole")
                model, preprocess = load(source, **flags)
                for want, row in zip(features, rows, strict=True):
                    with self.subTest(f"{keys} {flags} {row['path']}"):
                        assert_alike(run(np.asarray(Image.open(row["path"])) / 255), want)
                        assert_alike(model(preprocess(row["path"])[None])[0], want, 0.02)

    def test_a_program_that_resizes_by_the_metadata_gets_the_same(self):
        self.photos()
        source, file = self.train(RESNET), self.images / "0.png"
        for flags in [], ["--resize", 40]:
            run, facts = self.session(source, *flags)
            side, image = int(facts["image_size"]), Image.open(file)
            width = side if "stretch" in facts else int(facts["resize"]) * 131 // 90
            left = round((width - side) / 2)
            image = image.resize((width, int(facts["resize"])), Image.BILINEAR)
            got = run(np.asarray(image)[:, left : left + side] / 255)
            assert_alike(got, embed(source, file, self.out, *flags)[0][0], 0.03)

    def test_segmenters_give_predicts_masks(self):
        (self.folder / "masks").mkdir()
        for stem, pixels in self.pictures():
            Image.fromarray(pixels).save(stem.with_suffix(".png"))
            Image.fromarray(np.uint8(pixels.argmax(2))).save(self.folder / f"masks/{stem.name}.png")
        task = ["method={name: supervised, head: segmentation}", "train.length=20steps"]
        task += ["augment.crops=[{size: 32, scale: [0.2, 0.4]}]", "optim={name: adamw, larc: null}"]
        dino = ["model.position_offset=0.1", "model.position_antialias=false"]
        for keys in [RESNET], [VIT], [VIT, *dino], [VIT, *dino, "method.view=[56, 32]"]:
            source = self.train(*task, *keys)
            swav_train("predict", source, self.images, "-o", source / "out")
            run, _ = self.session(source)
            model, preprocess = load(source)
            for file in self.images.iterdir():
                with self.subTest(f"{keys} {file.name}"):
                    logits = run(np.asarray(Image.open(file)) / 255)
                    mask = np.asarray(Image.open(source / "out/masks" / file.name))
                    self.assertGreater(np.mean(logits.argmax(0) == mask), 0.99)
                    own = model(preprocess(file)[None])[0]
                    assert_alike(own.mean((1, 2)), logits.mean((1, 2)), 0.05)

    def test_bands_of_any_size_with_a_declared_scale(self):
        arrays = []
        for stem, pixels in self.pictures():
            offset = 1000 * (len(arrays) % 2)
            counts = np.dstack([pixels, pixels[::-1, :, :2]]).astype("uint16") * 10
            items = "".join(
                f'<Item sample="{band}" role="scale">0.0001</Item>'
                f'<Item sample="{band}" role="offset">{-offset / 1e4}</Item>'
                for band in range(5)
            )
            tifffile.imwrite(
                stem.with_suffix(".tif"),
                counts + offset,
                photometric="minisblack",
                planarconfig="contig",
                extratags=[(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True)],
            )
            arrays.append(counts / 1e4)
        source = self.train(RESNET, "data.channels=all")
        run, _ = self.session(source)
        model, preprocess = load(source)
        for want, array in zip(embed(source, self.images, self.out)[0], arrays, strict=True):
            assert_alike(run(array), want, 1e-3)
            assert_alike(model(preprocess(array)[None])[0], want, 1e-3)

    def test_ct_windows_of_one_band(self):
        arrays = []
        for stem, pixels in self.pictures():
            arrays.append(pixels[..., :1].astype("int16") * 8 - 1000)
            arrays[-1][:3] = -2000
            np.save(stem, arrays[-1][..., 0])
        keys = "data={channels: all, no_data: -2000, windows: [[40, 400], [-600, 1500]]}"
        source = self.train(RESNET, keys)
        run, _ = self.session(source)
        model, preprocess = load(source)
        for want, array in zip(embed(source, self.images, self.out)[0], arrays, strict=True):
            assert_alike(run(array), want, 1e-3)
            assert_alike(model(preprocess(array)[None])[0], want, 1e-3)

    def test_z_scores_forget_the_unit(self):
        arrays = []
        for number, (stem, pixels) in enumerate(self.pictures()):
            arrays.append(pixels[..., :2].astype("float32") * 10 ** (number % 5) + 7)
            arrays[-1][:3] = np.nan
            arrays[-1][3:, :, 1] = 0.1 if number % 2 else arrays[-1][3:, :, 1]
            np.save(stem, arrays[-1])
        source = self.train(RESNET, "data={channels: all, z_score: true}")
        run, _ = self.session(source)
        model, preprocess = load(source)
        for want, array in zip(embed(source, self.images, self.out)[0], arrays, strict=True):
            assert_alike(run(array / 64), want, 1e-3)
            assert_alike(model(preprocess(array / 64)[None])[0], want, 1e-3)

    def test_python_reads_depth_and_transparency_by_the_record(self):
        for number, (stem, pixels) in enumerate(self.pictures()):
            if number % 3 == 0:
                Image.fromarray(pixels[..., 0] + np.uint16(29500)).save(stem.with_suffix(".png"))
            elif number % 3 == 1:
                tifffile.imwrite(stem.with_suffix(".tif"), pixels[..., 0] + np.float32(29500))
            else:
                alpha = np.uint8(255) * (pixels[..., 1] > 120)
                Image.fromarray(np.dstack([pixels, alpha])).save(stem.with_suffix(".png"))
        source = self.train(RESNET)
        model, preprocess = load(source)
        for want, row in zip(*embed(source, self.images, self.out), strict=True):
            assert_alike(model(preprocess(row["path"])[None])[0], want, 0.02)
        tifffile.imwrite(self.folder / "colour.tif", np.full((8, 8, 3), 29600, "uint16"))
        with self.assertRaisesRegex(ValueError, "16-bit colour"):
            preprocess(self.folder / "colour.tif")
        tifffile.imwrite(self.folder / "pages.tif", np.ones((5, 8, 8), "uint8"))
        with self.assertRaisesRegex(ValueError, "further pages"):
            preprocess(self.folder / "pages.tif")


if __name__ == "__main__":
    unittest.main()
