"""A box as offsets from an anchor or a proposal (Girshick et al., 2014), for any batch shape.

These are `DeltaXYWHBBoxCoder`'s numbers. That uploads its constants at every call.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from torch import Tensor

_MAX_LOG_GROWTH = math.log(1000 / 16)


def is_plain(coder: Any) -> bool:
    """Whether a coder does what `encode` and `decode` do with its `stds`."""
    return (
        type(coder) is DeltaXYWHBBoxCoder
        and coder.clip_border
        and not (any(coder.means) or coder.add_ctr_clamp or coder.use_box_type)
    )


def encode(starts_xyxy: Tensor, boxes_xyxy: Tensor, stds: Sequence[float]) -> Tensor:
    (centres, sizes), (own_centres, own_sizes) = map(_centres_and_sizes, (starts_xyxy, boxes_xyxy))
    offsets = torch.cat([(own_centres - centres) / sizes, (own_sizes / sizes).log()], dim=-1)
    return _scaled(offsets, [1 / std for std in stds])


def decode(starts_xyxy: Tensor, offsets: Tensor, stds: Sequence[float]) -> Tensor:
    (centres, sizes), offsets = _centres_and_sizes(starts_xyxy), _scaled(offsets, stds)
    centres = centres + sizes * offsets[..., :2]
    halves = sizes * offsets[..., 2:].clamp(-_MAX_LOG_GROWTH, _MAX_LOG_GROWTH).exp() / 2
    return torch.cat([centres - halves, centres + halves], dim=-1)


def _centres_and_sizes(boxes_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    starts, ends = boxes_xyxy[..., :2], boxes_xyxy[..., 2:]
    return (starts + ends) / 2, ends - starts


def _scaled(offsets: Tensor, factors: Sequence[float]) -> Tensor:
    if set(factors) == {1}:
        return offsets
    return torch.stack([offsets[..., at] * factor for at, factor in enumerate(factors)], dim=-1)
