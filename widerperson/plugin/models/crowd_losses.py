"""The crowd head's usual losses. Unlike mmdet's, they never wait for the device.

Each gives a value for every row, which the head weights and sums.
"""

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from widerperson.plugin.models import overlaps


class _Weighted(nn.Module):
    def __init__(self, loss_weight: float = 1) -> None:
        super().__init__()
        self.loss_weight = loss_weight


@MODELS.register_module()
class CrowdFocalLoss(_Weighted):
    """The quality focal loss (Li et al., 2020)."""

    def forward(self, logits: Tensor, quality: Tensor, **_: object) -> Tensor:
        entropy = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
        return self.loss_weight * entropy * (quality - logits.sigmoid()).square()


@MODELS.register_module()
class CrowdGIoULoss(_Weighted):
    def forward(self, boxes: Tensor, wanted: Tensor, **_: object) -> Tensor:
        return self.loss_weight * (1 - iou_and_giou(boxes, wanted)[1])


def iou_and_giou(boxes: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Of each box with its own wanted one."""
    higher, lower = torch.maximum(boxes, wanted), torch.minimum(boxes, wanted)
    shared = torch.mul(*(lower[..., 2:] - higher[..., :2]).clamp(min=0).unbind(-1))
    union = (overlaps.areas(boxes) + overlaps.areas(wanted) - shared).clamp(min=1e-6)
    hull = torch.mul(*(higher[..., 2:] - lower[..., :2]).unbind(-1)).clamp(min=1e-6)
    return shared / union, shared / union - 1 + union / hull
