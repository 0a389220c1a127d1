"""The ops of `mmcv._ext` that detectors need, on torchvision's kernels.

Names and arguments are mmcv's, as is the habit of writing into a tensor that the caller provides.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torchvision.ops
from torch import Tensor

from widerperson.errors import SetupError

__all__ = [
    "nms",
    "roi_align_backward",
    "roi_align_forward",
    "roi_pool_backward",
    "roi_pool_forward",
    "sigmoid_focal_loss_backward",
    "sigmoid_focal_loss_forward",
    "softnms",
]

_NAIVE, _LINEAR, _GAUSSIAN = range(3)  # Soft-NMS methods
_MAX_MODE = 0  # of RoIAlign


def needs_compiled_mmcv(op: str) -> SetupError:
    return SetupError(
        f"The op {op} needs compiled mmcv. Create an environment with "
        "`conda install -c conda-forge mmcv=2.1.0`; docs/install.md has the remaining steps."
    )


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    return torchvision.ops.nms(_grown(boxes, offset), scores.float(), iou_threshold)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Soft-NMS (Bodla et al. 2017). Returns the rows kept; `dets` gets their boxes and scores."""
    corners = _grown(boxes, offset).detach().numpy()
    areas = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    decayed = scores.detach().float().numpy().copy()
    waiting, kept = np.arange(len(corners)), []
    while len(waiting):
        kept.append(best := waiting[decayed[waiting].argmax()])
        waiting = waiting[waiting != best]
        low = np.maximum(corners[waiting, :2], corners[best, :2])
        high = np.minimum(corners[waiting, 2:], corners[best, 2:])
        shared = (high - low).clip(min=0).prod(axis=1)
        iou = shared / (areas[waiting] + areas[best] - shared).clip(min=1e-12)
        if method == _GAUSSIAN:
            decayed[waiting] *= np.exp(-(iou**2) / sigma)
        else:
            weight = 1 - iou if method == _LINEAR else 0
            decayed[waiting] *= np.where(iou >= iou_threshold, weight, 1)
        waiting = waiting[decayed[waiting] >= min_score]
    rows = torch.tensor(kept, dtype=torch.long)
    dets[: len(rows)] = torch.column_stack([boxes[rows], torch.from_numpy(decayed)[rows]])
    return rows


def roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **settings: Any
) -> None:
    output.copy_(_roi_align(features, rois, **settings))


def roi_align_backward(
    grad_output: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, grad_input: Tensor, **settings: Any
) -> None:
    # The op is linear, so its gradient is the same at any input.
    grad_input.copy_(_gradient(lambda x: _roi_align(x, rois, **settings), grad_input, grad_output))


def roi_pool_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
) -> None:
    """mmcv rounds each bin outwards, where torchvision first rounds the whole RoI.

    So each of mmcv's bins goes to torchvision as an RoI of its own, pooled to one cell.
    """
    rois = rois.float()
    start, end = rois[:, 1:3] * spatial_scale, (rois[:, 3:] + 1) * spatial_scale
    first, last = [], []
    for axis, bins in enumerate((pooled_width, pooled_height)):
        steps = torch.arange(bins + 1, device=rois.device)
        edges = steps * ((end - start)[:, axis, None] / bins) + start[:, axis, None]
        first.append(edges[:, :-1].floor().unsqueeze(axis + 1))
        last.append(edges[:, 1:].ceil().unsqueeze(axis + 1) - 1)
    cells = torch.stack(torch.broadcast_tensors(rois[:, :1, None], *first, *last), dim=-1)
    cells[(end <= start).any(dim=1), ..., 1:] = -2  # off the map: an RoI with no area pools nothing
    pooled = torch.ops.torchvision.roi_pool(features.float(), cells.view(-1, 5), 1.0, 1, 1)
    for target, values in zip((output, argmax), pooled, strict=True):
        target.copy_(values.view(*cells.shape[:3], features.shape[1]).permute(0, 3, 1, 2))


def roi_pool_backward(
    grad_output: Tensor, rois: Tensor, argmax: Tensor, grad_input: Tensor, **settings: Any
) -> None:
    _, channels, height, width = grad_input.shape
    plane = rois[:, :1].long() * channels + torch.arange(channels, device=rois.device)
    site = plane[:, :, None, None] * height * width + argmax
    grad_input.view(-1).index_add_(0, site[argmax >= 0], grad_output[argmax >= 0])


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(logits, labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    ones = torch.ones_like(logits)
    grad_input.copy_(
        _gradient(lambda x: _focal_loss(x, labels, weight, gamma, alpha), logits, ones)
    )


def _grown(boxes: Tensor, offset: int) -> Tensor:
    return torch.cat([boxes[:, :2].float(), boxes[:, 2:].float() + offset], dim=1)


def _roi_align(
    features: Tensor,
    rois: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> Tensor:
    if pool_mode == _MAX_MODE:
        raise needs_compiled_mmcv("RoIAlign(pool_mode='max')")
    size = (aligned_height, aligned_width)
    return torchvision.ops.roi_align(
        features.float(), rois.float(), size, spatial_scale, sampling_ratio, aligned
    )


def _focal_loss(
    logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float
) -> Tensor:
    """A label equal to the number of classes is background. An empty `weight` is none."""
    one_hot = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), one_hot.float(), alpha, gamma)
    return loss * weight[labels, None] if weight.numel() else loss


def _gradient(function: Callable[[Tensor], Tensor], at: Tensor, grad_output: Tensor) -> Tensor:
    with torch.enable_grad():
        leaf = at.detach().float().requires_grad_()
        return torch.autograd.grad(function(leaf), leaf, grad_output.float())[0]
