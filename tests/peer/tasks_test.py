"""Each task's loss, metrics and exports against PyTorch, scikit-learn and pycocotools."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import tifffile
import timm
import torch
from PIL import Image
from program import embed, swav_train
from pycocotools import mask as coco_mask
from safetensors.torch import load_file
from sklearn import metrics
from torch.nn import functional
from torchvision import models, ops

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "packaging" / "wheel"), str(ROOT / "scripts" / "compare.d")]
import coco  # noqa: E402
import dense  # noqa: E402
from swav_train import load, loading  # noqa: E402

SMALL = "model={arch: resnet10, width: 8}"
# Whole images, all in one batch, and weights that stay as they start.
STILL = """
precision: fp32
augment: {ratio: [1, 1], flip: 0, jitter: 0, grayscale: 0, blur: 0, mean: [0, 0, 0], std: [1, 1, 1]}
model: {arch: resnet18}
method: {name: supervised}
optim: {lr: 0, larc: null}
schedule: {name: constant, warmup: 0 steps}
train: {length: 1 step}
monitor: {report: false}
"""


class Tasks(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.object(loading, "PROGRAM", [os.environ["SWAV_TRAIN"]]))
        self.enterContext(torch.no_grad())
        self.random = np.random.default_rng(0)
        self.run_folder, self.out = self.folder / "run", self.folder / "out"

    def save(self, name, array):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array.astype("uint8")).save(self.folder / name)

    def pictures(self, count, size):
        coarse = torch.from_numpy(self.random.random((count, 3, 6, 6)))
        pixels = functional.interpolate(coarse, size, mode="bilinear").mul(255).round()
        for number, picture in enumerate(pixels):
            self.save(f"images/{number:02}.png", picture.permute(1, 2, 0).numpy())
        return pixels.float() / 255

    def train(self, pixels, source, *keys):
        """The metrics of one step, with the model's state from after it."""
        (self.folder / "still.yaml").write_text(STILL)
        swav_train(
            self.folder / "still.yaml",
            f"output={self.run_folder}",
            f"data.path={self.folder / source}",
            f"method.validation={self.folder / source}",
            f"train.batch_size={len(pixels)}",
            f"augment.crops=[{{size: {pixels.shape[2]}, scale: [1, 1]}}]",
            *keys,
        )
        lines = (self.run_folder / "metrics.jsonl").read_text().splitlines()
        swav_train("export", self.run_folder, "-o", self.folder / "w.safetensors", "--with-head")
        swav_train("predict", self.run_folder, self.folder / source, "-o", self.out)
        logged = {key: value for line in lines for key, value in json.loads(line).items()}
        return logged, load_file(self.folder / "w.safetensors")

    def exported(self, pixels):
        """What ONNX Runtime gives, which swav_train.load must too."""
        file = self.folder / "model.onnx"
        swav_train("export", self.run_folder, "-o", file)
        onnx.checker.check_model(file, full_check=True)
        outputs = onnxruntime.InferenceSession(file).run(None, {"pixels": pixels.numpy()})
        model, preprocess = load(self.run_folder)
        own = model(preprocess(self.folder / "images/00.png")[None])
        for got, want in zip(own if isinstance(own, tuple) else [own], outputs, strict=True):
            np.testing.assert_allclose(got, want[:1], atol=1e-4, rtol=1e-4)
        return [torch.from_numpy(each) for each in outputs]

    def table(self, values):
        rows = [
            f"images/{number:02}.png," + ",".join("" if np.isnan(v) else f"{v:g}" for v in row)
            for number, row in enumerate(values)
        ]
        (self.folder / "table.csv").write_text("\n".join(["path,a,b", *rows]))

    def predicted(self):
        rows = csv.DictReader((self.out / "predictions.csv").read_text().splitlines())
        return np.array([[float(row["a"]), float(row["b"])] for row in rows])

    def assert_near(self, got, want):
        np.testing.assert_allclose(got, want, rtol=2e-4, atol=1e-5)

    def test_regression(self):
        pixels = self.pictures(12, 32)
        values = (self.random.normal(size=(12, 2)) * [1, 50] + [0, 300]).round(2)
        values[::4, 1] = np.nan
        self.table(values)
        known = ~np.isnan(values)
        losses = {"squared": "mse_loss", "absolute": "l1_loss", "huber": "huber_loss"}
        for name, peer in losses.items():
            self.run_folder = self.folder / name
            keys = [SMALL, "model.norm=group", f"method={{head: regression, loss: {name}}}"]
            logged, _ = self.train(pixels, "table.csv", *keys)
            (got,) = self.exported(pixels)
            errors = ((got - torch.from_numpy(values)) / torch.tensor(np.nanstd(values, 0)))[known]
            self.assert_near(logged["loss"], getattr(functional, peer)(errors, 0 * errors))
        self.assert_near(self.predicted(), got)
        pairs = [(values[known[:, i], i], got[known[:, i], i]) for i in range(2)]
        for name, peer in {
            "val_mae": metrics.mean_absolute_error,
            "val_rmse": metrics.root_mean_squared_error,
            "val_r2": metrics.r2_score,
        }.items():
            self.assert_near(logged[name], np.mean([peer(*pair) for pair in pairs]))

    def test_multilabel(self):
        pixels = self.pictures(24, 32)
        values = self.random.integers(2, size=(24, 2)).astype(float)
        values[::5, 0] = np.nan
        self.table(values)
        known = ~np.isnan(values)
        logged, _ = self.train(
            pixels, "table.csv", SMALL, "model.norm=group", "method.head=multilabel"
        )
        (logits,) = self.exported(pixels)
        truth = torch.from_numpy(values[known]).float()
        loss = functional.binary_cross_entropy_with_logits(logits[known], truth)
        self.assert_near(logged["loss"], loss)
        self.assert_near(self.predicted(), logits.sigmoid())
        for i, name in enumerate("ab"):
            own = known[:, i]
            precision, recall, _ = metrics.precision_recall_curve(values[own, i], logits[own, i])
            area = -np.diff(recall) @ np.maximum.accumulate(precision)[:-1]
            self.assert_near(logged[f"val_ap/{name}"], 100 * area)

    def test_word_vectors(self):
        pixels = self.pictures(9, 32)
        names, labels = ["ant", "bee", "cow"], torch.arange(9) % 3
        rows = [f"images/{number:02}.png,{names[label]}" for number, label in enumerate(labels)]
        (self.folder / "table.csv").write_text("\n".join(rows))
        (self.folder / "words.txt").write_text("bee 1 0 2\nant 1 1 0\ncow -3 0 1\n")
        words = torch.tensor([[1.0, 1, 0], [1, 0, 2], [-3, 0, 1]])[labels]
        key = f"method.word_vectors={self.folder / 'words.txt'}"
        logged, state = self.train(pixels, "table.csv", key)
        peer = dense.Backbone(4)
        peer.load_state_dict(state, strict=False)

        def hsic(x, y, n=9):
            k, m = ((z @ z.T).double().fill_diagonal_(0) for z in (x - x.mean(0), y - y.mean(0)))
            return (
                (k * m).sum() + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)
            )

        def logits_of(rows):
            return rows[-1] @ state["fc.weight"].T + state["fc.bias"]

        guesses = logits_of([peer.eval().maps(pixels)[-1].mean((2, 3))]).argmax(1)
        recall = metrics.balanced_accuracy_score(labels, guesses)
        self.assert_near(logged["val_mean_class_top1"], 100 * recall)
        rows = [each.mean((2, 3)) for each in peer.train().maps(pixels)[1:]]
        loss = functional.cross_entropy(logits_of(rows), labels)
        for x, margin in zip(rows, (0.4, 0.6, 0.8), strict=True):
            loss += (margin - hsic(x, words) / (hsic(x, x) * hsic(words, words)).sqrt()).relu() ** 2
        self.assert_near(logged["loss"], loss)

    def masks(self, pixels):
        masks = pixels.argmax(1)
        masks[0, :40] = 255
        for number, mask in enumerate(masks):
            self.save(f"masks/{number:02}.png", mask.numpy())
        return masks

    def check_segmenter(self, logged, pixels, masks, logits):
        np.testing.assert_allclose(self.exported(pixels)[0], logits, atol=1e-4, rtol=1e-4)
        saved = np.stack([Image.open(file) for file in sorted(self.out.glob("masks/*"))])
        self.assertLess(np.mean(saved != logits.argmax(1).numpy()), 1e-3)
        known = masks.numpy() != 255
        ious = metrics.jaccard_score(masks[known], saved[known], average=None)
        self.assert_near([logged[f"val_iou/{number}"] for number in range(3)], 100 * ious)
        self.assert_near(logged["val_miou"], 100 * ious.mean())

    def test_light_segmentation(self):
        pixels = self.pictures(4, 64)
        masks = self.masks(pixels)
        logged, state = self.train(pixels, "images", "method.head=segmentation")
        peer = dense.Segmenter(3)
        peer.load_state_dict(state)
        self.check_segmenter(logged, pixels, masks, peer.eval()(pixels))
        self.assert_near(logged["loss"], peer.train().loss(pixels, masks))

    def test_deeplab_is_torchvisions_dilated_resnet(self):
        pixels = self.pictures(2, 64)
        masks = self.masks(pixels)
        keys = ["model.arch=resnet50", "method={head: segmentation, decoder: deeplab}"]
        logged, state = self.train(pixels, "images", *keys)
        resnet = models.resnet50(replace_stride_with_dilation=[False, True, True])
        missing = resnet.load_state_dict(state, strict=False).missing_keys
        self.assertEqual(missing, ["fc.weight", "fc.bias"])
        features = torch.nn.Sequential(*list(resnet.children())[:-2])(pixels)
        coarse = 0
        for i, rate in enumerate((6, 12, 18, 24)):
            own = [state[f"classifier.conv2d_list.{i}.{kind}"] for kind in ("weight", "bias")]
            coarse += functional.conv2d(features, *own, padding=rate, dilation=rate)
        logits = functional.interpolate(coarse, 64, mode="bilinear", align_corners=True)
        self.assert_near(logged["loss"], functional.cross_entropy(logits, masks, ignore_index=255))

    def test_dice_loss_leaves_out_the_background_and_ignored_pixels(self):
        pixels = self.pictures(4, 64)
        masks = (pixels[:, 0] > 0.75).long()
        masks[0, :20] = 255
        masks[1, :9, :9] = 2
        for number, mask in enumerate(masks):
            self.save(f"masks/{number:02}.png", mask.numpy())
        logged, state = self.train(pixels, "images", "method={head: segmentation, dice_weight: 2}")
        peer = dense.Segmenter(3).train()
        peer.load_state_dict(state)
        known = masks != 255
        shares = peer(pixels).softmax(1).permute(0, 2, 3, 1)[known]
        truth = functional.one_hot(masks[known])
        dice = (2 * (shares * truth).sum(0) + 1) / ((shares + truth).sum(0) + 1)
        self.assert_near(logged["loss"], peer.loss(pixels, masks) + 2 * (1 - dice[1:]).mean())

    def test_anchor_free_detections_follow_from_its_export(self):
        pixels = self.pictures(4, 96)
        (self.folder / "labels").mkdir()
        for number in range(4):
            (self.folder / f"labels/{number:02}.txt").write_text(f"{number % 2} 0.4 0.6 0.3 0.2")
        steps = ["optim.lr=0.05", "train.length=30steps", "method.validate_every=30steps"]
        self.train(pixels, "images", SMALL, "method.head=anchor_free", *steps)
        corners, scores = (each[0] for each in self.exported(pixels))
        cells, labels = (scores[:, 1:] > 0.02).nonzero().T
        corners, scores = 96 * corners[cells].clamp(0, 1), scores[cells, labels + 1]
        kept = ops.batched_nms(corners, scores, labels, 0.5)[:20]
        found = json.loads((self.out / "detections.json").read_text())
        own = [one for one in found if one["file_name"] == "00.png"][:20]
        self.assertGreater(len(own), 0)
        self.assert_near([one["score"] for one in own], scores[kept])
        boxes = ops.box_convert(corners[kept], "xyxy", "xywh")
        np.testing.assert_allclose([one["bbox"] for one in own], boxes, atol=0.02)

    def test_a_transformer_segments_and_so_does_its_export(self):
        pixels = self.pictures(4, 64)
        masks = self.masks(pixels)
        vit = "model={arch: vit_tiny, embed_dim: 24, depth: 4, heads: 2, patch_size: 8}"
        logged, _ = self.train(pixels, "images", vit, "method.head=segmentation")
        self.check_segmenter(logged, pixels, masks, self.exported(pixels)[0])

    def test_ssd(self):
        pixels = self.pictures(3, 300)
        boxes = [[[31, 43, 101, 122], [152, 21, 23, 11], [0, 97, 290, 203]], [[9, 5, 61, 251]], []]
        objects = [(10 - n, i % 2, box) for n, own in enumerate(boxes) for i, box in enumerate(own)]
        truth = self.folder / "images/boxes.json"
        annotations = [
            {"id": number, "image_id": image, "category_id": 5 + label, "bbox": box}
            | {"area": box[2] * box[3], "iscrowd": 0}
            for number, (image, label, box) in enumerate(objects, 1)
        ]
        images = [{"id": 10 - n, "file_name": f"{n:02}.png"} for n in range(3)]
        categories = [{"id": 5, "name": "a"}, {"id": 6, "name": "b"}]
        file = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
        truth.write_text(json.dumps(file))
        logged, state = self.train(pixels, "images", "method={head: ssd, crops: augment}")
        peer = dense.Ssd(2).eval()
        peer.load_state_dict(state)

        found = json.loads((self.out / "detections.json").read_text())
        corners, scores, classes = peer.detect(pixels[0])
        self.assert_near([one["score"] for one in found if one["image_id"] == 10], scores)
        own = [one for one in found if one["image_id"] == 10]
        own_corners = ops.box_convert(torch.tensor([one["bbox"] for one in own]), "xywh", "xyxy")
        distances, places = torch.cdist(own_corners.double(), 300 * corners.double()).min(1)
        self.assertGreater((distances < 0.1).float().mean(), 0.98)
        labels = torch.tensor([one["category_id"] - 5 for one in own])
        self.assertGreater((labels == classes[places]).float().mean(), 0.98)
        metrics = coco.score(truth, self.out / "detections.json")["metrics"]
        self.assert_near([logged["val_map"], logged["val_ar100"]], 100 * metrics[[0, 8]])
        all_corners, probabilities = self.exported(pixels)
        self.assert_near(probabilities, peer(pixels)[1].softmax(1).mT)
        self.assertLess(torch.cdist(corners.double(), all_corners[0].double()).amin(1).max(), 1e-4)

        coded = [
            peer.encode(
                ops.box_convert(torch.tensor(own).view(-1, 4).double() / 300, "xywh", "xyxy"),
                torch.arange(len(own)) % 2,
            )
            for own in boxes
        ]
        self.assert_near(logged["loss"], peer.train().loss(pixels, torch.stack(coded)))

    def test_coco_outlines_give_the_masks_of_pycocotools(self):
        pixels = self.pictures(4, 96)
        images = [
            {"id": n, "file_name": f"{n:02}.png", "width": 96, "height": 96} for n in range(4)
        ]
        runs, polygons = [], []
        for number in range(4):
            points = self.random.uniform(-10, 106, 14).round(2).tolist()
            (code,) = coco_mask.frPyObjects([points], 96, 96)
            self.save(f"drawn/{number:02}.png", coco_mask.decode(code))
            own = {"image_id": number, "category_id": 1, "bbox": coco_mask.toBbox(code).tolist()}
            runs.append(own | {"segmentation": code | {"counts": code["counts"].decode()}})
            polygons.append(own | {"segmentation": [points]})
        for name, objects in {"runs.json": runs, "polygons.json": polygons}.items():
            file = {
                "images": images,
                "categories": [{"id": 1, "name": "a"}],
                "annotations": objects,
            }
            (self.folder / name).write_text(json.dumps(file))

        def loss_with(targets):
            self.run_folder = self.folder / f"run-{targets}"
            keys = [SMALL, "method.head=segmentation", f"data.targets={self.folder / targets}"]
            return self.train(pixels, "images", *keys)[0]["loss"]

        loss = loss_with("drawn")
        self.assertEqual(loss_with("runs.json"), loss)
        # pycocotools rounds the corners to a fifth of a pixel.
        self.assertAlmostEqual(loss_with("polygons.json"), loss, delta=1e-3)

    def test_coco_figures_are_pycocotools(self):
        program = Path(os.environ["SWAV_TRAIN"]).with_name("coco-scores")
        for seed in range(12):
            files = coco.write_case(self.folder, seed, images=2 + 2 * seed, classes=1 + seed % 3)
            got, want = json.loads(subprocess.check_output([program, *files])), coco.score(*files)
            for name in ("metrics", "classes"):
                np.testing.assert_allclose(got[name], want[name], rtol=0, atol=1e-9)

    def test_a_class_in_one_bands_level_survives_training_and_every_export(self):
        for part, count in (("train", 96), ("test", 32)):
            for number in range(count):
                tile = self.random.normal(3000, 300, (32, 32, 12))
                tile[..., 9] += 600 * (number % 2)
                file = self.folder / f"{part}/{number % 2}/{number}.tif"
                file.parent.mkdir(parents=True, exist_ok=True)
                tifffile.imwrite(
                    file, tile.astype("uint16"), photometric="minisblack", planarconfig="contig"
                )
        config, file = self.folder / "bands.yaml", self.folder / "bands.safetensors"
        keys = [SMALL, "model.stem=imagenet", "train.length=60steps", f"output={self.run_folder}"]
        swav_train("init", self.folder / "train", "-o", config, "--task", "classification", *keys)
        swav_train(config)
        self.assertIn("false colour", (self.run_folder / "report.html").read_text())
        swav_train("export", self.run_folder, "-o", file)
        scores = swav_train("eval", file, "--test", self.folder / "test", "--json")
        self.assertGreater(scores["classifier_top1"], 90)

        want, rows = embed(file, self.folder / "test", self.out)
        tiles = np.stack([tifffile.imread(row["path"]) for row in rows])
        model, preprocess = load(file, with_head=False)
        inputs = torch.stack([preprocess(tile) for tile in tiles])
        swav_train("export", file, "-o", self.folder / "bands.onnx", "--no-head")
        session = onnxruntime.InferenceSession(self.folder / "bands.onnx")
        (in_onnx,) = session.run(None, {"pixels": tiles.transpose(0, 3, 1, 2).astype("float32")})
        swav_train("export", file, "-o", self.folder / "hub", "--hub", "--no-head")
        in_timm = timm.create_model(f"local-dir:{self.folder / 'hub'}", pretrained=True).eval()
        for got in (model(inputs), in_onnx, in_timm(inputs)):
            np.testing.assert_allclose(got, want, atol=1e-4)

    def test_rgb_weights_start_a_model_of_bands_and_teach_it(self):
        (self.folder / "tiles").mkdir()
        for number in range(8):
            np.save(self.folder / f"tiles/{number}.npy", self.random.normal(900, 50, (32, 32, 5)))
        self.pictures(8, 32)
        vit = "model={arch: vit_tiny, embed_dim: 24, depth: 4, heads: 2, patch_size: 8}"
        short = ["train={length: 2 steps, batch_size: 8}", "monitor.report=false"]
        short += ["augment.crops=[{size: 32, count: 2}]"]
        for name, keys in {"conv1.weight": SMALL, "patch_embed.proj.weight": vit}.items():
            start, run = self.folder / name, self.folder / f"{name}.bands"
            swav_train("simclr", f"data.path={self.folder}/images", f"output={start}", keys, *short)
            config = self.folder / f"{name}.yaml"
            own = ["data.rgb_bands=[4, 0, 2]", "optim.lr=0", f"output={run}", *short]
            swav_train("init", self.folder / "tiles", "--from", start, "-o", config, *own)
            self.assertIn("name: distill", config.read_text())
            swav_train(config)
            before, after = (load(each)[0].state_dict()[name] for each in (start, run))
            # A deviation of a band is a quarter of the way from black to white.
            scale = 0.25 / torch.tensor(load(start)[1].std).view(3, 1, 1)
            self.assert_near(after[:, [4, 0, 2]], before * scale)
            self.assertEqual(after[:, [1, 3]].abs().max(), 0)

    def test_scan_gives_the_true_values_of_any_layout(self):
        layouts = {
            "interleaved": lambda f, x: tifffile.imwrite(f, x, planarconfig="contig"),
            "tiled": lambda f, x: tifffile.imwrite(f, x, planarconfig="contig", tile=(16, 16)),
            "planar": lambda f, x: tifffile.imwrite(
                f, x.transpose(2, 0, 1), planarconfig="separate", byteorder=">"
            ),
            "pages": lambda f, x: tifffile.imwrite(f, x.transpose(2, 0, 1)),
            "npy": lambda f, x: np.save(f.with_suffix(".npy"), x),
        }
        for kind in ("uint8", "int16", "uint16", "int32", "float32"):
            values = (self.random.random((20, 36, 5)) * 250 - 100 * (kind[0] != "u")).astype(kind)
            for name, write in layouts.items():
                with self.subTest(f"{kind} {name}"):
                    (folder := self.folder / kind / name).mkdir(parents=True)
                    write(folder / "a.tif", values)
                    ranges = swav_train("scan", folder, "--json")["bands"][0]["ranges"]
                    self.assert_near([band["mean"] for band in ranges], values.mean((0, 1)))


if __name__ == "__main__":
    unittest.main()
