"""Mixed precision and memory layout."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmcv.cnn.bricks.transformer import FFN
from mmdet.models import BaseRoIExtractor
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torchvision.ops import SqueezeExcitation

from widerperson.errors import InputError, SetupError
from widerperson.plugin.models.float32 import (
    Float32Conv2d,
    Float32Linear,
    Float32RoIExtractor,
    full_float32,
)
from widerperson.plugin.upstream.preprocessor import stop_waiting

PRECISIONS = ("auto", "mixed", "full")
_HIDDEN = ("backbone", "neck", "rpn_conv", "shared_head", "score_tower", "box_tower")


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
    """Give a model that is on its device the faster memory layout and its precision.

    Returns `autocast_dtype`. One rule holds for any model: only the blocks that are known to give
    features run under autocast, whatever a caller has switched on. So scores and boxes are float32.

    The backbone of a model that `sees_mosaics` stays in float32 too. The darkest signal there is a
    few DN on a black level of hundreds, and bfloat16 rounds it more coarsely than the sensor's
    noise does. That still holds in the backbone's last stage.
    """
    device = next(model.parameters()).device
    require_kernels(device)
    stop_waiting(getattr(model, "data_preprocessor", None))
    dtype = autocast_dtype(precision, device)
    convolutions = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    # Some of mmdet's own heads need channels first, in which a CPU also trains faster in float32.
    has_our_head = any(isinstance(conv, Float32Conv2d) for conv in convolutions)
    takes_channels_last = has_our_head or any(map(_is_of_transformers, model.children()))
    if takes_channels_last and (dtype or device.type != "cpu"):
        for conv in convolutions:
            conv.weight.data = conv.weight.data.to(memory_format=torch.channels_last)
    if sees_mosaics:
        backbone = model.get_submodule("backbone")
        backbone.forward = partial(_in_float32, backbone.forward)
    blocks = list(_hidden_blocks(model)) if dtype else []
    is_widened = not _rest_widens(model, blocks)
    for block in blocks:
        block.forward = partial(_under_autocast, block.forward, device.type, dtype, is_widened)
    model.forward = partial(_under_autocast, model.forward, device.type, None, False)
    return dtype


def weights_cast_once() -> torch.autocast:
    """For passes with the same weights. Autocast keeps its casts until the outermost one ends."""
    return torch.autocast("cpu", enabled=False)


def _hidden_blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The parts of any detector that give features, and never a logit or a box."""
    for name, child in module.named_children():
        is_activated = isinstance(child, ConvModule) and child.with_activation
        is_ffn = isinstance(child, FFN) or (name == "mlp" and _is_of_transformers(child))
        if name in ("shared_convs", "shared_fcs"):  # lists of layers
            yield from child.children()
        elif name in _HIDDEN or is_activated or is_ffn or isinstance(child, SqueezeExcitation):
            yield child
        else:
            yield from _hidden_blocks(child)


def _is_of_transformers(module: nn.Module) -> bool:
    return type(module).__module__.startswith("transformers.")


def _rest_widens(model: nn.Module, blocks: list[nn.Module]) -> bool:
    """Whether all the other layers are ours, which widen their own input. That saves casts."""
    hidden = {layer for block in blocks for layer in block.modules()}
    return all(
        isinstance(layer, Float32Conv2d | Float32Linear | Float32RoIExtractor)
        for layer in model.modules()
        if layer not in hidden and (layer._parameters or isinstance(layer, BaseRoIExtractor))
    )


def _under_autocast(
    forward: Callable[..., Any],
    device_type: str,
    dtype: torch.dtype | None,
    is_widened: bool,
    *args: Any,
    **settings: Any,
) -> Any:
    """With no `dtype`, autocast is off."""
    with torch.autocast(device_type, dtype, enabled=dtype is not None):
        outputs = forward(*args, **settings)
    return tree_map_only(Tensor, _widened, outputs) if is_widened else outputs


def _widened(features: Tensor) -> Tensor:
    return features.float() if features.is_floating_point() else features


def _in_float32(forward: Callable[[Tensor], Any], features: Tensor) -> Any:
    with full_float32(features.device):
        return forward(features.float())
