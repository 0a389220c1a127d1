"""Mixed precision and memory layout."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmcv.cnn.bricks.transformer import FFN
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from widerperson.errors import InputError, SetupError
from widerperson.plugin.models.float32 import Float32Conv2d, full_float32
from widerperson.plugin.upstream.preprocessor import stop_waiting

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


def name_of(dtype: torch.dtype | None) -> str:
    """Of what `autocast_dtype` gives."""
    return str(dtype or torch.float32).removeprefix("torch.")


def require_kernels(device: torch.device) -> None:
    """Refuse a GPU that this build of torch has no code for, which fails only at the first op."""
    if device.type != "cuda":
        return
    card, built = torch.cuda.get_device_capability(device), []
    for name in torch.cuda.get_arch_list():
        if match := re.match(r"(sm|compute)_(\d+)(\d)", name):
            built.append((match[1], (int(match[2]), int(match[3]))))
    # Machine code (sm) runs within its generation, and PTX (compute) on any later card.
    if not built or any(v <= card and (kind == "compute" or v[0] == card[0]) for kind, v in built):
        return
    is_too_old = card < min(version for _, version in built)
    build = "for an older CUDA (12.6 for V100 and Pascal)" if is_too_old else "for a newer CUDA"
    raise SetupError(
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)}, "
        f"of compute capability {card[0]}.{card[1]}, and reinstalling the same build adds none. "
        f"Install the torch and torchvision {build}, as pytorch.org describes, or use the CPU "
        "with CUDA_VISIBLE_DEVICES= (empty)."
    )


def accelerate(model: nn.Module, precision: str, sees_mosaics: bool = False) -> torch.dtype | None:
    """Give a model that is on its device the faster memory layout, and put it under autocast.

    Returns `autocast_dtype`. The layers that give logits and box offsets opt out: see `float32.py`.
    A model with none of those layers has only its hidden blocks under autocast, to the same end.

    The backbone of a model that `sees_mosaics` opts out too. The darkest signal there is a few DN
    on a black level of hundreds, and bfloat16 rounds it more coarsely than the sensor's noise does.
    That still holds in the backbone's last stage.
    """
    device = next(model.parameters()).device
    require_kernels(device)
    stop_waiting(getattr(model, "data_preprocessor", None))
    dtype = autocast_dtype(precision, device)
    convolutions = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    # Some of mmdet's own heads need channels first, in which a CPU also trains faster in float32.
    has_our_head = any(isinstance(conv, Float32Conv2d) for conv in convolutions)
    if has_our_head and (dtype or device.type != "cpu"):
        for conv in convolutions:
            conv.weight.data = conv.weight.data.to(memory_format=torch.channels_last)
    if sees_mosaics:
        backbone = model.get_submodule("backbone")
        backbone.forward = partial(_in_float32, backbone.forward)
    if dtype and has_our_head:
        model.forward = torch.autocast(device.type, dtype)(model.forward)
    elif dtype:
        for block in _hidden_blocks(model):
            block.forward = partial(_in_mixed, block.forward, torch.autocast(device.type, dtype))
    return dtype


def weights_cast_once() -> torch.autocast:
    """For passes with the same weights. Autocast keeps its casts until the outermost one ends."""
    return torch.autocast("cpu", enabled=False)


def _hidden_blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The parts of any detector that give features, and never a logit or a box."""
    for name, child in module.named_children():
        is_activated = isinstance(child, ConvModule) and child.with_activation
        if name in ("backbone", "neck") or is_activated or isinstance(child, FFN):
            yield child
        else:
            yield from _hidden_blocks(child)


def _in_mixed(forward: Callable[..., Any], autocast: Any, *args: Any, **settings: Any) -> Any:
    return tree_map_only(Tensor, _widened, autocast(forward)(*args, **settings))


def _widened(features: Tensor) -> Tensor:
    return features.float() if features.is_floating_point() else features


def _in_float32(forward: Callable[[Tensor], Any], features: Tensor) -> Any:
    with full_float32(features.device):
        return forward(features.float())
