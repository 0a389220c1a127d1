"""Running each op once, on a case whose answer is known, the way mmdet calls it."""

import math
from collections.abc import Callable

import mmcv.ops
import torch
import torchvision
from mmdet.models import FocalLoss
from torch import Tensor

from widerperson.plugin.upstream import ops

Check = Callable[[str], bool]  # from a device to whether the answer is right


def op_checks() -> list[tuple[str, str, Check]]:
    """Each op's name, what provides it, and its check."""
    source = "compiled mmcv" if ops.is_compiled() else "torchvision"
    return [
        ("NMS", source, _nms),
        ("Soft-NMS", "compiled mmcv" if ops.is_compiled() else "NumPy", _soft_nms),
        ("RoIAlign", source, _roi_align),
        ("RoIPool", "torchvision", _roi_pool),
        ("focal loss", source if torch.cuda.is_available() else "torch", _focal_loss),
    ]


def _overlapping_boxes(device: str) -> tuple[Tensor, Tensor]:
    """The second has an IoU of 0.75 with the first."""
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 3], [8, 8, 9, 9]], device=device)
    return boxes, torch.tensor([0.9, 0.8, 0.7], device=device)


def _nms(device: str) -> bool:
    return mmcv.ops.nms(*_overlapping_boxes(device), 0.5)[1].tolist() == [0, 2]


def _soft_nms(device: str) -> bool:
    scores = mmcv.ops.soft_nms(*_overlapping_boxes(device), 0.5)[0][:, 4]
    return torch.allclose(scores.cpu(), torch.tensor([0.9, 0.7, 0.2]))


def _pools(layer: Callable[[Tensor, Tensor], Tensor], device: str, expected: float) -> bool:
    features = torch.arange(16.0, device=device).view(1, 1, 4, 4).requires_grad_()
    pooled = layer(features, torch.tensor([[0.0, 0, 0, 4, 4]], device=device)).sum()
    [gradient] = torch.autograd.grad(pooled, features)
    return math.isclose(pooled.item(), expected) and math.isclose(gradient.sum().item(), 1)


def _roi_align(device: str) -> bool:
    return _pools(mmcv.ops.RoIAlign(1), device, expected=7.5)


def _roi_pool(device: str) -> bool:
    return _pools(
        lambda features, rois: torchvision.ops.roi_pool(features, rois, 1), device, expected=15
    )


def _focal_loss(device: str) -> bool:
    logits = torch.zeros(1, 1, device=device, requires_grad=True)
    loss = FocalLoss(gamma=2.0, alpha=0.25)(logits, torch.tensor([0], device=device))
    [gradient] = torch.autograd.grad(loss, logits)
    return math.isclose(loss.item(), math.log(2) / 16, rel_tol=1e-5) and gradient.item() < 0
