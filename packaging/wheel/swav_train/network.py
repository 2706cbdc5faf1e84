"""The steps of the program's graph as PyTorch's own layers, under the names of their weights."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional


def attention(qkv: Tensor, heads: int, scale: float) -> Tensor:
    q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    return functional.scaled_dot_product_attention(q, k, v, scale=scale).transpose(1, 2).flatten(2)


def average(x: Tensor) -> Tensor:
    return x.mean((2, 3))


def max_pool(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 3, stride=2, padding=1)


def prepend(tokens: Tensor, x: Tensor) -> Tensor:
    return torch.cat([tokens.expand(x.shape[0], -1, -1), x], 1)


def reshape(x: Tensor, shape: list[int]) -> Tensor:
    return x.reshape([extent or x.shape[dim] for dim, extent in enumerate(shape)])


def unit_length(x: Tensor) -> Tensor:
    return functional.normalize(x, dim=-1)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "attention": attention,
    "average": average,
    "gelu": functional.gelu,
    "matmul": torch.matmul,
    "max_pool": max_pool,
    "mul": operator.mul,
    "narrow": torch.narrow,
    "permute": torch.permute,
    "prepend": prepend,
    "relu": torch.relu,
    "reshape": reshape,
    "unit_length": unit_length,
}

# Each is made from the shape of its weight, and the step's attributes.
LAYERS: dict[str, Callable[..., nn.Module]] = {
    "batch_norm1d": lambda shape: nn.BatchNorm1d(*shape),
    "batch_norm2d": lambda shape: nn.BatchNorm2d(*shape),
    "conv2d": lambda shape, **rest: nn.Conv2d(shape[1], shape[0], shape[2:], bias=False, **rest),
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


def build(steps: list[dict[str, Any]], tensors: dict[str, Tensor], outputs: list[str]) -> nn.Module:
    by_result = {step["result"]: step for step in steps}
    needed = set(outputs)
    for result, step in reversed(by_result.items()):
        if result in needed:
            needed.update(step["inputs"])

    graph = fx.Graph()
    nodes = {"input": graph.placeholder("x")}
    parts: dict[str, Any] = {}

    def node(name: str) -> fx.Node:
        if name not in nodes:
            is_constant = name.startswith("constant_")
            parts[name] = tensors[name] if is_constant else nn.Parameter(tensors[name])
            nodes[name] = graph.get_attr(name)
        return nodes[name]

    for result, step in by_result.items():
        if result not in needed:
            continue
        if step["op"] in LAYERS:
            name = step["inputs"][1].rpartition(".")[0]
            parts[name] = make_layer(step, tensors)
            nodes[result] = graph.call_module(name, (node(step["inputs"][0]),))
        else:
            inputs = tuple(map(node, step["inputs"]))
            nodes[result] = graph.call_function(FUNCTIONS[step["op"]], inputs, step["attributes"])
    graph.output(nodes[outputs[0]] if len(outputs) == 1 else tuple(map(node, outputs)))

    model = fx.GraphModule(parts, graph, "Model")
    for name, constant in list(model.named_buffers(recurse=False)):
        model.register_buffer(name, constant, persistent=False)
    return model
