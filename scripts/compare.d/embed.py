"""Times the embedding of a folder of photos in another runtime, decoding included."""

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


def without_resizing(file: Path) -> bytes:
    """The loader has resized the images, so the graph starts after its own resizing."""
    model = onnx.load(file)
    shape = ["batch", 3, 224, 224]
    model.graph.value_info.append(
        onnx.helper.make_tensor_value_info("resized", onnx.TensorProto.FLOAT, shape)
    )
    network = onnx.utils.Extractor(model).extract_model(["resized"], ["features"])
    return bytes(network.SerializeToString())


def in_onnx_runtime(file: Path, _: torch.dtype) -> Callable[[Tensor], Any]:
    """It has no bfloat16 on a CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(without_resizing(file), options)
    name = session.get_inputs()[0].name
    return lambda pixels: session.run(None, {name: pixels.numpy()})


def in_openvino(file: Path, dtype: torch.dtype) -> Callable[[Tensor], Any]:
    """With a fixed shape."""
    import openvino

    core = openvino.Core()
    model = core.read_model(without_resizing(file))
    model.reshape([BATCH, 3, 224, 224])
    precision = "f32" if dtype == torch.float32 else "bf16"
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    return lambda pixels: compiled(pixels.numpy())


def in_pytorch(folder: Path, dtype: torch.dtype) -> Callable[[Tensor], Any]:
    """Frozen, which folds batch norm, and with a ResNet's weights packed for oneDNN."""
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    normalise = transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    is_exact = dtype == torch.float32
    layout = torch.contiguous_format if is_exact else torch.channels_last
    example = torch.zeros(BATCH, 3, 224, 224).to(dtype, memory_format=layout)
    frozen = torch.jit.freeze(torch.jit.trace(model.to(dtype, memory_format=layout), example))
    if is_exact and isinstance(model, timm.models.ResNet):
        frozen = torch.jit.optimize_for_inference(frozen)
    return lambda pixels: frozen(normalise(pixels).to(dtype, memory_format=layout))


def main() -> None:
    runtimes = {"onnx": in_onnx_runtime, "openvino": in_openvino, "pytorch": in_pytorch}
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("runtime", choices=runtimes)
    cli.add_argument("model", type=Path, help="an ONNX file, or for PyTorch a folder of --hub")
    cli.add_argument("photos", type=Path)
    cli.add_argument("--precision", choices=["auto", "fp32"], default="fp32")
    args = cli.parse_args()
    torch.set_grad_enabled(False)
    rounds = args.precision == "auto" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    embed = runtimes[args.runtime](args.model, torch.bfloat16 if rounds else torch.float32)
    view = transforms.Compose(
        [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    )
    photos = datasets.ImageFolder(args.photos, view)
    batches = DataLoader(
        photos, BATCH, num_workers=1, drop_last=True, multiprocessing_context="fork"
    )
    for _ in range(3):
        embed(torch.zeros(BATCH, 3, 224, 224))
    start = time.perf_counter()
    for pixels, _ in batches:
        embed(pixels)
    print(json.dumps({"images_per_second": len(batches) * BATCH / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main()
