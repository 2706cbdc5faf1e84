"""The steps of the program's graph as PyTorch's own layers, under the names of their weights."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def attention(qkv: Tensor, heads: int, scale: float) -> Tensor:
    q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    return functional.scaled_dot_product_attention(q, k, v, scale=scale).transpose(1, 2).flatten(2)


def average(x: Tensor) -> Tensor:
    return x.mean((2, 3))


def cat(*parts: Tensor, dim: int) -> Tensor:
    return torch.cat(parts, dim)


def cell_middles(x: Tensor) -> Tensor:
    down, across = ((torch.arange(side, device=x.device) + 0.5) / side for side in x.shape[2:])
    return torch.stack(torch.meshgrid(across, down, indexing="xy"))[None]


def length(x: Tensor) -> Tensor:
    return x.norm(2, -1, keepdim=True).clamp_min(1e-12)


def max_pool(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 3, stride=2, padding=1)


def mean(x: Tensor, dim: int) -> Tensor:
    return x.mean(dim, keepdim=True)


def mean_of_largest(x: Tensor, count: int) -> Tensor:
    return x.topk(count).values.mean(-1, keepdim=True)


def pad_same(x: Tensor, kernel: int) -> Tensor:
    top, left = (kernel // 2 - 1 + side % 2 for side in x.shape[2:])
    return functional.pad(x, (left, kernel // 2, top, kernel // 2))


def prepend(tokens: Tensor, x: Tensor) -> Tensor:
    return torch.cat([tokens.expand(x.shape[0], -1, -1), x], 1)


def reshape(x: Tensor, shape: list[int]) -> Tensor:
    return x.reshape([extent or x.shape[dim] for dim, extent in enumerate(shape)])


def resize(x: Tensor, like: Tensor, align_corners: int) -> Tensor:
    size = like.shape[2:]
    return functional.interpolate(x, size, mode="bilinear", align_corners=bool(align_corners))


def resize_positions(
    table: Tensor, like: Tensor, grid: int, offset: float, antialias: int
) -> Tensor:
    """A ViT's [1, grid x grid, width], for as many patches as the map `like` has."""
    sides = [int(side) for side in like.shape[2:]]
    if sides == [grid, grid]:
        return table
    square = table.mT.unflatten(2, (grid, grid))
    factors = [(side + offset) / grid for side in sides] if offset else None
    size = None if offset else sides
    resized = functional.interpolate(square, size, factors, "bicubic", antialias=bool(antialias))
    return resized.flatten(2).mT


def skip(x: Tensor, dim: int, count: int) -> Tensor:
    return x.narrow(dim, count, x.shape[dim] - count)


def tanh_gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "attention": attention,
    "average": average,
    "cat": cat,
    "cell_middles": cell_middles,
    "div": operator.truediv,
    "exp": torch.exp,
    "gelu": functional.gelu,
    "hard_sigmoid": functional.hardsigmoid,
    "hard_swish": functional.hardswish,
    "length": length,
    "matmul": torch.matmul,
    "max_pool": max_pool,
    "mean": mean,
    "mean_of_largest": mean_of_largest,
    "mul": operator.mul,
    "narrow": torch.narrow,
    "pad_same": pad_same,
    "permute": torch.permute,
    "prepend": prepend,
    "relu": torch.relu,
    "reshape": reshape,
    "reshape_as": Tensor.reshape_as,
    "resize": resize,
    "resize_positions": resize_positions,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "skip": skip,
    "softmax": torch.softmax,
    "sqrt": torch.sqrt,
    "sub": operator.sub,
    "tanh_gelu": tanh_gelu,
}

# Each is made from the shape of its weight, and the step's attributes.
LAYERS: dict[str, Callable[..., nn.Module]] = {
    "batch_norm1d": lambda shape, eps: nn.BatchNorm1d(*shape, eps),
    "batch_norm2d": lambda shape, eps: nn.BatchNorm2d(*shape, eps),
    "conv2d": lambda shape, groups, **rest: nn.Conv2d(
        shape[1] * groups, shape[0], shape[2:], groups=groups, bias=False, **rest
    ),
    "group_norm": lambda shape, groups: nn.GroupNorm(groups, *shape),
    "layer_norm": lambda shape, eps: nn.LayerNorm(shape, eps),
    "linear": lambda shape: nn.Linear(shape[1], shape[0]),
}


def make_layer(step: dict[str, Any], tensors: dict[str, Tensor]) -> nn.Module:
    names = step["inputs"][1:]
    with torch.random.fork_rng(devices=[]):
        layer = LAYERS[step["op"]](tuple(tensors[names[0]].shape), **step["attributes"])
    for name in names:
        kind = name.rpartition(".")[2]
        is_learned = kind in ("weight", "bias")
        setattr(layer, kind, nn.Parameter(tensors[name]) if is_learned else tensors[name])
    return layer


class Model(nn.Module):  # type: ignore[misc]
    """Runs the steps that `outputs` need. `size` is the only one that it takes, if there is one."""

    def __init__(
        self,
        steps: list[dict[str, Any]],
        tensors: dict[str, Tensor],
        outputs: list[str],
        size: int | None,
    ) -> None:
        super().__init__()
        self.classes: list[str] = []
        self.outputs = outputs
        self.size = size
        self.steps: list[dict[str, Any]] = []
        needed = set(outputs)
        for step in reversed(steps):
            if step["result"] in needed:
                last_uses = set(step["inputs"]) - needed - tensors.keys()
                self.steps.insert(0, step | {"last_uses": sorted(last_uses)})
                needed.update(step["inputs"])
        for step in self.steps:
            if step["op"] in LAYERS:
                step["layer"] = step["inputs"][1].rpartition(".")[0]
                self._place(step["layer"], make_layer(step, tensors))
                step["inputs"] = step["inputs"][:1]
            for name in filter(tensors.__contains__, step["inputs"]):
                if name.startswith("constant_"):
                    self.register_buffer(name, tensors[name], persistent=False)
                else:
                    self._place(name, nn.Parameter(tensors[name]))

    def _place(self, name: str, part: nn.Module | nn.Parameter) -> None:
        *way, last = name.split(".")
        owner: nn.Module = self
        for word in way:
            if not hasattr(owner, word):
                owner.add_module(word, nn.Module())
            owner = getattr(owner, word)
        setattr(owner, last, part)

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, ...]:
        if self.size and not torch.jit.is_tracing() and x.shape[2:] != (self.size, self.size):
            raise ValueError(
                f"this model takes images of {self.size} x {self.size}, got {list(x.shape)}; "
                "load it with another image_size"
            )
        values = {"input": x}
        for step in self.steps:
            inputs = [
                values[name] if name in values else operator.attrgetter(name)(self)
                for name in step["inputs"]
            ]
            if "layer" in step:
                result = self.get_submodule(step["layer"])(*inputs)
            else:
                result = FUNCTIONS[step["op"]](*inputs, **step["attributes"])
            for name in step["last_uses"]:
                del values[name]
            values[step["result"]] = result
        results = tuple(values[name] for name in self.outputs)
        return results[0] if len(results) == 1 else results
