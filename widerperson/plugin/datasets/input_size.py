"""Moving a whole pipeline to another image size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from widerperson.errors import InputError
from widerperson.plugin.upstream.registries import nested_dicts

Pair = tuple[int, int]

# For each kind of step, its setting that holds a size in pixels, or a list of sizes.
_RESIZES = dict(Resize="scale", RandomResize="scale", RandomChoiceResize="scales")
_MOSAICS = dict.fromkeys(("Mosaic", "CachedMosaic", "MixUp", "CachedMixUp"), "img_scale")
_OTHERS = dict(Pad="size", RandomCrop="crop_size", RandomAffine="border")


def size_pair(size: object) -> Pair:
    pair = tuple(size) if isinstance(size, list | tuple) else (size, size)
    if len(pair) != 2 or not all(type(side) is int and side > 0 for side in pair):
        raise InputError(f"input_size is {size!r}; expected pixels, as 800 or (1400,800).")
    return pair


def move_to_size(pipeline: Any, size: Pair) -> None:
    """Make the largest size that a photo is resized to `size`, and keep the others in proportion.

    >>> steps = [dict(type="RandomChoiceResize", scales=[(1400, 600), (1400, 800)])]
    >>> move_to_size(steps, (700, 400))
    >>> steps[0]["scales"]
    [(700, 300), (700, 400)]
    """
    for step in nested_dicts(pipeline):
        if step.get("type") == "Resize" and not step.get("scale"):  # it has a scale_factor
            step["scale"] = size
    # A mosaic resizes each photo itself, and what follows it works on four at once.
    firsts = _settings(pipeline, _MOSAICS) or _settings(pipeline, _RESIZES)
    if not firsts:
        return
    largest = max((pair for step, key in firsts for pair in _pairs(step[key])), key=sorted)
    for step, key in _settings(pipeline, _RESIZES | _MOSAICS | _OTHERS):
        moved = [_moved(pair, largest, size) for pair in _pairs(step[key])]
        if step.get("crop_type") == "absolute_range":  # a least and a greatest side, not a shape
            moved = [size_pair([round(side * min(size) / min(largest)) for side in step[key]])]
        step[key] = moved if key == "scales" or np.ndim(step[key]) == 2 else moved[0]


def _settings(pipeline: Any, keys: dict[str, str]) -> list[tuple[dict[str, Any], str]]:
    named = ((step, keys.get(str(step.get("type")), "")) for step in nested_dicts(pipeline))
    return [
        (step, key)
        for step, key in named
        if step.get(key) and not step.get("crop_type", "").startswith("relative")
    ]


def _pairs(sizes: Any) -> list[Sequence[int]]:
    return np.broadcast_to(sizes, 2).reshape(1, 2).tolist() if np.ndim(sizes) < 2 else list(sizes)


def _moved(pair: Sequence[int], old: Sequence[int], new: Pair) -> Pair:
    if tuple(pair) == tuple(old):
        return new
    long, short = max(new) / max(old), min(new) / min(old)
    first, second = (long, short) if abs(pair[0]) >= abs(pair[1]) else (short, long)
    return round(pair[0] * first), round(pair[1] * second)
