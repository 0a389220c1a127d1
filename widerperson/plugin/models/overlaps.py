"""How boxes overlap, and the one rule for ignore regions. Boxes are `xyxy`, and may be none."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

IGNORED_SHARE = 0.5  # as in the CityPersons and Caltech protocols
PAIRS_AT_ONCE = 2**22  # bounds memory: 660 people by 200,000 anchors would be 0.5 GB a temporary


def areas(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(few: Tensor, many: Tensor) -> Tensor:
    """The area that each pair shares: (..., m, 4) and (..., n, 4) give (..., m, n)."""
    a = [side[..., None] for side in few.unbind(-1)]
    b = [side.contiguous()[..., None, :] for side in many.unbind(-1)]
    width = torch.minimum(a[2], b[2]).sub_(torch.maximum(a[0], b[0])).clamp_(min=0)
    return width.mul_(torch.minimum(a[3], b[3]).sub_(torch.maximum(a[1], b[1])).clamp_(min=0))


def ious(few: Tensor, many: Tensor) -> Tensor:
    """Intersection over union, shaped as `intersections`. It is 0 for a box with no area."""
    shared = intersections(few, many)
    return shared / (areas(few)[..., None] + areas(many)[..., None, :] - shared).clamp(min=1e-6)


@torch.no_grad()
def in_ignore_region(boxes: Tensor, regions: Tensor, share: float = IGNORED_SHARE) -> Tensor:
    """Whether one of `regions`, (..., m, 4), covers `share` or more of each box, (..., n, 4).

    No detector here learns such a box as background. It is an anchor, a proposal or, in a
    detector that has neither, the box that it predicts. One that has no area, as in a head that
    has just begun to learn, counts as a pixel.

    >>> boxes = torch.tensor([[0.0, 0, 10, 10], [6, 0, 16, 10], [5, 5, 5, 5]])
    >>> in_ignore_region(boxes, torch.tensor([[-99.0, 0, 10, 10]])).tolist()
    [True, False, True]
    """
    boxes = torch.cat([boxes[..., :2], boxes[..., 2:].maximum(boxes[..., :2] + 1)], dim=-1)
    covered = torch.zeros_like(boxes[..., 0])
    step = max(1, PAIRS_AT_ONCE // max(1, covered.numel()))
    for start in range(0, regions.shape[-2], step):
        block = regions[..., start : start + step, :]
        covered = torch.maximum(covered, intersections(block, boxes).amax(dim=-2))
    return (covered >= share * areas(boxes)) & (covered > 0)


def uploaded(values: Any, device: torch.device) -> Tensor:
    """A few numbers on the device, without waiting for its work as `torch.tensor` would."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")


def stacked(boxes_by_image: Sequence[Tensor]) -> Tensor:
    """Each image's boxes as (images, m, 4), filled up with boxes of no area. m is at least 1."""
    filler = boxes_by_image[0].new_zeros(1, *boxes_by_image[0].shape[1:])
    return pad_sequence([*boxes_by_image, filler], batch_first=True)[:-1]


def stacked_regions(ignored: Sequence[InstanceData | None], device: torch.device) -> Tensor:
    """`stacked`, from each image's `ignored_instances`, which mmdet lets a pipeline leave out."""
    return stacked([each.bboxes if each else torch.zeros(0, 4, device=device) for each in ignored])
