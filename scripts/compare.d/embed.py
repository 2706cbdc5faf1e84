"""Times the embedding of a folder of photos in PyTorch or ONNX Runtime, decoding included."""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import timm
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

BATCH = 4


def in_onnx_runtime(exports: Path) -> Callable[[Tensor], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # The loader has resized the images, so the graph starts after its own resizing.
    model = onnx.load(exports / "model.onnx")
    shape = ["batch", 3, 224, 224]
    model.graph.value_info.append(
        onnx.helper.make_tensor_value_info("resized", onnx.TensorProto.FLOAT, shape)
    )
    network = onnx.utils.Extractor(model).extract_model(["resized"], ["features"])
    session = onnxruntime.InferenceSession(network.SerializeToString(), options)
    name = session.get_inputs()[0].name
    return lambda pixels: session.run(None, {name: pixels.numpy()})


def in_pytorch(exports: Path) -> Callable[[Tensor], Any]:
    """Frozen, which folds batch norm, and with a ResNet's weights packed for oneDNN."""
    model = timm.create_model(f"local-dir:{exports / 'hub'}", pretrained=True).eval()
    normalise = transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    frozen = torch.jit.freeze(torch.jit.trace(model, torch.zeros(BATCH, 3, 224, 224)))
    if isinstance(model, timm.models.ResNet):
        frozen = torch.jit.optimize_for_inference(frozen)
    return lambda pixels: frozen(normalise(pixels))


def main() -> None:
    runtimes = {"onnx": in_onnx_runtime, "pytorch": in_pytorch}
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("runtime", choices=runtimes)
    cli.add_argument("exports", type=Path, help="a folder with model.onnx and hub/")
    cli.add_argument("photos", type=Path)
    args = cli.parse_args()
    torch.set_grad_enabled(False)
    embed = runtimes[args.runtime](args.exports)
    view = transforms.Compose(
        [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    )
    photos = datasets.ImageFolder(args.photos, view)
    for _ in range(3):
        embed(torch.zeros(BATCH, 3, 224, 224))
    start = time.perf_counter()
    for pixels, _ in DataLoader(photos, BATCH, num_workers=1, multiprocessing_context="fork"):
        embed(pixels)
    print(json.dumps({"images_per_second": len(photos) / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main()
