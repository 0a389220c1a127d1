"""Mixed precision, memory layout and fused optimisers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from widerperson.errors import InputError
from widerperson.plugin.models.float32 import Float32Conv2d

PRECISIONS = ("auto", "mixed", "full")


def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 itself. Where that is emulated, it is the slower."""
    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)  # from torch 2.5
    return is_native() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def autocast_dtype(precision: str, device: torch.device) -> torch.dtype | None:
    """The type that convolutions run in; None for float32. `auto` is mixed where it is faster."""
    if precision not in PRECISIONS:
        raise InputError(f"precision is {precision!r}; expected one of {', '.join(PRECISIONS)}.")
    is_faster = device.type == "cuda" or (device.type == "cpu" and has_bfloat16())
    if precision == "full" or (precision == "auto" and not is_faster):
        return None
    before_ampere = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8
    return torch.float16 if before_ampere else torch.bfloat16


def fused(optimizer: Mapping[str, Any], device: str) -> dict[str, Any]:
    """An optimiser's settings, with its whole step as one kernel where torch has that."""
    is_there = torch.__version__ >= "2.4" and device in ("cpu", "cuda")
    is_open = not {"fused", "foreach", "differentiable"} & optimizer.keys()
    suits = is_there and is_open and optimizer.get("type") in ("SGD", "Adam", "AdamW")
    return {**optimizer, "fused": True} if suits else dict(optimizer)


def match_layouts(optimizer: torch.optim.Optimizer) -> None:
    """After resuming on another device or precision: a fused step sees memory, and not shapes."""
    for weights, state in optimizer.state.items():
        for name, value in state.items():
            if isinstance(value, torch.Tensor) and value.ndim and value.shape == weights.shape:
                state[name] = torch.empty_like(weights).copy_(value)


def accelerate(model: nn.Module, precision: str) -> torch.dtype | None:
    """Give a model that is on its device the faster memory layout, and put it under autocast.

    Returns `autocast_dtype`. The layers that give logits and box offsets opt out: see `float32.py`.
    """
    device = next(model.parameters()).device
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # or float32 convolutions keep only 10 bits
    dtype = autocast_dtype(precision, device)
    convolutions = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    # Some of mmdet's own heads need channels first, in which a CPU also trains faster in float32.
    has_our_head = any(isinstance(conv, Float32Conv2d) for conv in convolutions)
    if has_our_head and (dtype or device.type != "cpu"):
        for conv in convolutions:
            conv.weight.data = conv.weight.data.to(memory_format=torch.channels_last)
    if dtype:
        model.forward = torch.autocast(device.type, dtype)(model.forward)
    return dtype
