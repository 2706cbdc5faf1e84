"""usage: cuda_operations.py FILE, under a Python whose torch has CUDA. It needs no GPU.

The stand-in device accepts whatever has a CPU kernel. FILE lists what it was asked for, as an
operation and the types of its tensors on each line, and this holds that to what CUDA has: each
operation by the dispatcher, and its types by PyTorch's own table of them, where that has an entry.
"""

import sys
from pathlib import Path

import torch
from torch.testing._internal import common_cuda

# What CUDA runs in their place.
STAND_INS = {
    "aten::_scaled_dot_product_flash_attention_for_cpu": "_scaled_dot_product_efficient_attention",
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward": (
        "_scaled_dot_product_efficient_attention_backward"
    ),
}


def types_by_operation():
    # The table asks what the card is as it is imported, and bfloat16 is for Ampere and later.
    for capability in (53, 60, 70, 75, 80):
        setattr(common_cuda, f"SM{capability}OrLater", True)
    from torch.testing._internal.common_methods_invocations import op_db

    types = {}
    for entry in op_db:
        for name in (entry.name, entry.aten_name, *(alias.name for alias in entry.aliases)):
            types.setdefault(name, set()).update(entry.supported_dtypes("cuda"))
    return types


def problem_of(line, types):
    operation, *names = line.split()
    if operation in STAND_INS:
        operation = "aten::" + STAND_INS[operation]
    # Convolution is one function for all devices, which calls cuDNN.
    is_composite = operation.startswith("aten::convolution")
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    if not has_kernel(operation, "CompositeExplicitAutograd" if is_composite else "CUDA"):
        return "CUDA has no such kernel"
    known = types.get(base_name(operation))
    if known and names and getattr(torch, names[0]) not in known:
        return f"CUDA has it only for {sorted(map(str, known))}"
    return None


def base_name(operation):
    return operation.removeprefix("aten::").split(".")[0].rstrip("_")


def main():
    assert torch.version.cuda, "this torch has no CUDA"
    types = types_by_operation()
    for wrong in ("aten::mm int64", "aten::_scaled_dot_product_attention_math_for_mps float32"):
        assert problem_of(wrong, types), f"{wrong} was not caught"
    lines = sorted(set(Path(sys.argv[1]).read_text().splitlines()))
    assert any("bfloat16" in line for line in lines), "the stand-in's tests have not run"
    problems = [f"{line}: {problem}" for line in lines if (problem := problem_of(line, types))]
    typed = sum(base_name(line.split()[0]) in types for line in lines)
    print(f"{len(lines)} uses of operations were checked against CUDA's, and the types of {typed}")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
