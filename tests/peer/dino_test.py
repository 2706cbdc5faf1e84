"""Repeats steps of the DINO and DINOv2 recipes with timm, lightly's losses and PyTorch's AdamW."""

import copy
import math
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import timm
import torch
from lightly.loss import DINOLoss, IBOTPatchLoss, KoLeoLoss
from lightly.loss.swav_loss import sinkhorn
from lightly.models.modules import DINOProjectionHead
from PIL import Image
from program import swav_train
from safetensors.torch import load_file

CONFIGS = Path(__file__).parents[2] / "configs"
STEPS, BATCH, PROTOTYPES, DEPTH, LR, MOMENTUM = 4, 6, 40, 3, 1e-3, 0.8
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
SMALL = [
    "precision=fp32",
    "device=cpu",
    "model={hidden_dim: 24, feature_dim: 12}",
    f"method={{prototypes: {PROTOTYPES}, momentum: {MOMENTUM}, freeze_prototypes: 1 step}}",
    f"optim={{lr: {LR}, lr_scaling: none, eps: 1.0e-4, clip_gradients: 0.5}}",
    "schedule={name: constant, warmup: 0 steps}",
    f"train={{batch_size: {BATCH}, length: {STEPS} steps}}",
    "augment.crops=[{size: 32, scale: [0.4, 1]}, {size: 32, scale: [0.4, 1], solarize: 0.5}, "
    "{size: 16, count: 3}]",
]
VIT = [
    f"model={{embed_dim: 32, heads: 2, depth: {DEPTH}, patch_size: 4, position_grid: 8, "
    "position_offset: 0, position_antialias: true, layer_scale: false}"
]
DINOV2 = [*VIT, "method.temperature_warmup=3steps"]


def cosine(first, last, step):
    return last + (first - last) * (1 + math.cos(math.pi * step / STEPS)) / 2


def ours(name):
    return name.removeprefix("backbone.").replace("dino_head.layers.", "dino_head.mlp.")


class Network(torch.nn.Module):
    def __init__(self, backbone, is_v2):
        super().__init__()
        self.backbone = backbone
        self.dino_head = DINOProjectionHead(
            backbone.num_features, 24, 12, PROTOTYPES, norm_last_layer=not is_v2
        )
        if is_v2:
            self.ibot = torch.nn.ParameterDict({"mask_token": torch.zeros(1, 32)})

    def forward(self, view, patches=None, scales=None):
        """The pooled features as [crops, images, features], and any patch tokens."""
        x = ((view.flatten(0, 1) / 255 - MEAN) / STD).permute(0, 3, 1, 2)
        vit = self.backbone
        if not hasattr(vit, "blocks"):
            return vit(x).unflatten(0, view.shape[:2]).transpose(0, 1), None
        x = vit.patch_embed(x)
        if patches is not None:
            x = torch.where(patches.view(*x.shape[:3], 1), self.ibot["mask_token"], x)
        x = vit._pos_embed(x)
        scales = torch.ones(len(x), 2 * DEPTH) if scales is None else scales.flatten(0, 1)
        for block, (first, second) in zip(
            vit.blocks, scales.t().view(DEPTH, 2, -1, 1, 1), strict=True
        ):
            x = x + first * block.attn(block.norm1(x))
            x = x + second * block.mlp(block.norm2(x))
        x = vit.norm(x)
        return x[:, 0].unflatten(0, view.shape[:2]).transpose(0, 1), x[:, 1:]


def balanced(logits, temperature):
    """Logits whose softmax, at that temperature, is Sinkhorn's result."""
    rows = logits.flatten(0, -2)
    return (
        (sinkhorn(rows.double(), epsilon=temperature).log() * temperature).float().view_as(logits)
    )


class Peer:
    def __init__(self, backbone, start, is_v2, uses_sinkhorn):
        self.is_v2, self.uses_sinkhorn = is_v2, uses_sinkhorn
        self.student, self.teacher = (Network(copy.deepcopy(backbone), is_v2) for _ in range(2))
        for network in (self.student, self.teacher):
            network.load_state_dict({name: start[ours(name)] for name in network.state_dict()})
        still = {"center_momentum": 1} if uses_sinkhorn else {}
        final, warmup = (0.07, 3) if is_v2 else (0.04, 0)
        self.dino = DINOLoss(PROTOTYPES, 0.04, final, warmup, **still)
        self.ibot = IBOTPatchLoss(PROTOTYPES, **still)
        self.optimiser = torch.optim.AdamW(
            [{"params": [p], "lr": LR * self.share(ours(n))} for n, p in self.learned()], eps=1e-4
        )

    def learned(self):
        return [(n, p) for n, p in self.student.named_parameters() if p.requires_grad]

    def share(self, name):
        if not self.is_v2 or name.startswith(("norm.", "dino_head.")):
            return 1
        if name.startswith("blocks."):
            return 0.9 ** (DEPTH - int(name.split(".")[1]))
        return 0.9 ** (DEPTH + 1) * (0.2 if name.startswith("patch_embed") else 1)

    def loss(self, step, given):
        temperature = min(0.04 + 0.015 * step, 0.07) if self.is_v2 else 0.04
        mask = given.get("patches.0")
        large, tokens = self.student(given["view.0"], mask, given.get("branch_scales.0"))
        small, _ = self.student(given["view.1"], None, given.get("branch_scales.1"))

        def targets(features):
            logits = self.teacher.dino_head(features.flatten(0, -2)).unflatten(
                0, features.shape[:-1]
            )
            return balanced(logits, temperature) if self.uses_sinkhorn else logits

        with torch.no_grad():
            wanted, wanted_tokens = self.teacher(given["view.0"])
            wanted = targets(wanted)
        loss = self.dino(list(wanted), [self.student.dino_head(x) for x in (*large, *small)], step)
        if not self.is_v2:
            return loss
        mask = mask.flatten(0, 1)
        self.ibot.teacher_temp = temperature
        guesses = self.student.dino_head(tokens[mask])
        loss = loss + self.ibot(targets(wanted_tokens[mask]).detach(), guesses, mask.view(-1, 8, 8))
        return loss + 0.1 * sum(KoLeoLoss()(view) for view in large)

    def update(self, step):
        self.student.dino_head.freeze_last_layer = 1
        self.student.dino_head.cancel_last_layer_gradients(step)
        torch.nn.utils.clip_grad_norm_(self.student.parameters(), 0.5)
        for group in self.optimiser.param_groups:
            group["weight_decay"] = cosine(0.04, 0.4, step) * (group["params"][0].dim() > 1)
        self.optimiser.step()
        self.optimiser.zero_grad()
        for own, students in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            own.data.lerp_(students.data, 1 - cosine(MOMENTUM, 1, step))


def small_vit():
    return timm.create_model(
        "vit_small_patch16_224",
        **{"img_size": 32, "patch_size": 4, "embed_dim": 32, "depth": DEPTH, "num_heads": 2},
        **{"num_classes": 0, "dynamic_img_size": True},
    )


class Dino(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.images = self.folder / "images"
        self.images.mkdir()
        torch.manual_seed(0)
        # With AVX2, oneDNN overruns a buffer for a narrow, strided 1x1 filter's gradient.
        self.addCleanup(setattr, torch.backends.mkldnn, "enabled", torch.backends.mkldnn.enabled)
        torch.backends.mkldnn.enabled = False
        for index in range(2 * BATCH):
            pixels = torch.randint(256, (5, 5, 3), dtype=torch.uint8).numpy()
            Image.fromarray(pixels).resize((48, 48)).save(self.images / f"{index}.png")
        self.keys = [*SMALL, f"data.path={self.images}", f"output={self.folder}"]

    def assert_near(self, got, want, name, share):
        error = (got - want).abs().max().item()
        self.assertLessEqual(error, share * want.abs().max().item() + 2e-7, name)

    def replay(self, recipe, keys, backbone, uses_sinkhorn=False):
        program = Path(os.environ["SWAV_TRAIN"]).with_name("record-steps")
        subprocess.run([program, CONFIGS / f"{recipe}.yaml", *self.keys, *keys], check=True)
        before = load_file(self.folder / "start.safetensors")
        peer = Peer(backbone, before, recipe == "dinov2", uses_sinkhorn)
        for step in range(STEPS):
            given = load_file(self.folder / f"{step}.safetensors")
            loss = peer.loss(step, given)
            loss.backward()
            self.assert_near(given["loss"], loss, f"the loss of step {step}", 2e-5)
            for name, parameter in peer.learned():
                self.assert_near(given["gradient." + ours(name)], parameter.grad, name, 2e-3)
            peer.update(step)
            for prefix, network in (("", peer.student), ("average.", peer.teacher)):
                for name, tensor in network.state_dict().items():
                    # Against how far it has moved, so that a wrong learning rate or decay shows.
                    own = prefix + ours(name)
                    if own == "average.ibot.mask_token":  # A teacher sees every patch.
                        continue
                    self.assert_near(given[own] - before[own], tensor - before[own], own, 5e-3)

    def test_dino(self):
        self.replay("dino", VIT, small_vit())

    def test_dinov2(self):
        self.replay("dinov2", DINOV2, small_vit())

    def test_dinov2_with_sinkhorn_in_micro_batches(self):
        keys = [*DINOV2, "method.targets=sinkhorn", "train.micro_batch=4"]
        self.replay("dinov2", keys, small_vit(), uses_sinkhorn=True)

    def test_a_resnets_teacher_has_batch_statistics_of_its_own(self):
        keys = ["model={arch: resnet10, width: 4, stem: small}", "method.drop_path=[0, 0]"]
        resnet = timm.models.ResNet(
            timm.models.resnet.BasicBlock, [1] * 4, num_classes=0, channels=(4, 8, 16, 32)
        )
        resnet.conv1 = torch.nn.Conv2d(3, 4, 3, padding=1, bias=False)
        resnet.bn1, resnet.maxpool = torch.nn.BatchNorm2d(4), torch.nn.Identity()
        resnet.layer1[0] = timm.models.resnet.BasicBlock(4, 4)
        self.replay("dino", keys, resnet)

    def test_the_head_of_dinos_own_checkpoint_is_loaded(self):
        state = Network(small_vit(), is_v2=False).state_dict()
        teacher = {
            name.replace("dino_head.layers.", "head.mlp.").replace("dino_head.", "head."): tensor
            for name, tensor in state.items()
        }
        student = {"module." + name: tensor + 1 for name, tensor in teacher.items()}
        torch.save({"student": student, "teacher": teacher}, self.folder / "full.pth")
        run = self.folder / "run"
        keys = [f"model.init={self.folder / 'full.pth'}", f"output={run}", "optim.lr=0"]
        swav_train(CONFIGS / "dino.yaml", *self.keys, *VIT, *keys)
        saved = load_file(run / "checkpoints" / f"step-{STEPS:08}.safetensors")
        for name, tensor in state.items():
            self.assertTrue(saved["average." + ours(name)].equal(tensor), name)
