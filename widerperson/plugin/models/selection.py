"""Choosing one image's boxes. All that takes and gives tensors, but `set_nms`, exports to ONNX."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from mmcv.ops import batched_nms
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from widerperson.errors import InputError
from widerperson.plugin.models import overlaps

_VOTING_IOU = 0.5


def is_exporting() -> bool:
    """If so, no choice may depend on a tensor's size, which the graph would take for fixed."""
    return torch.jit.is_tracing()  # type: ignore[attr-defined]


def is_plain(settings: Mapping[str, Any] | None) -> bool:
    """Whether a `test_cfg` or its like asks for `suppressed`, and not for Soft-NMS or another."""
    kind = dict((settings or {}).get("nms") or {})
    return kind.pop("type", "nms") == "nms" and kind.keys() == {"iou_threshold"}


def best_rows(scores: Tensor, count: int | None = None) -> Tensor:
    """The rows of the highest scores, in order. A `count` of None or under 1 is no limit."""
    count = count if count and count > 0 else None
    if is_exporting() or count is None or len(scores) <= count:
        return scores.argsort(descending=True)[:count]
    return scores.topk(count).indices


def clipped(boxes_xyxy: Tensor, size_wh: Tensor) -> Tensor:
    return boxes_xyxy.clamp(min=0).minimum(size_wh.repeat(2))


def suppressed(boxes: Tensor, scores: Tensor, min_iou: float, count: int | None) -> Tensor:
    """The first `count` rows that NMS keeps, of boxes in the order of their scores.

    A CPU's NMS takes the square of the boxes' number. Later boxes never change the fate of earlier
    ones, so it is given only as many as it needs.
    """
    if count is None or count < 1:
        return nms(boxes, scores, min_iou)
    taken = 2 * count
    while boxes.device.type == "cpu" and not is_exporting() and 1.5 * taken < len(boxes):
        if len(kept := nms(boxes[:taken], scores[:taken], min_iou)) >= count:
            return kept[:count]
        taken = int(1.5 * taken * count / len(kept))
    return nms(boxes, scores, min_iou)[:count]


def survivors(
    boxes: Tensor, scores: Tensor, rule: Mapping[str, Any], count: int | None = None
) -> tuple[Tensor, Tensor]:
    """As `suppressed`, by a config's `nms` of any type, with the scores that Soft-NMS lowers."""
    if rule.get("type", "nms") == "nms":
        rows = suppressed(boxes, scores, rule["iou_threshold"], count)
        return rows, scores[rows]
    if is_exporting():
        raise InputError(f"Only plain NMS can be exported, and this model has {rule['type']}.")
    kept, rows = batched_nms(boxes, scores, torch.zeros_like(scores), rule, class_agnostic=True)
    best = best_rows(kept[:, 4], count)
    return rows[best], kept[best, 4]


def voted(iou: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
    """Each kept box as the mean of those that agree with it (Gidaris and Komodakis, 2015).

    `iou` has a row for each kept box, and a column for each of `boxes`.
    """
    votes = (iou > _VOTING_IOU) * iou * scores.square()
    # Summed by hand, as autocast would round a matrix product to a few pixels.
    sums = [(votes * side).sum(dim=1) for side in boxes.unbind(1)]
    return torch.stack(sums, dim=1) / votes.sum(dim=1, keepdim=True)


def final(boxes: Tensor, scores: Tensor, settings: Any) -> tuple[Tensor, Tensor]:
    """The boxes over `score_thr` that NMS keeps, up to `max_per_img`, with their scores."""
    rows = (scores > settings.get("score_thr", 0)).nonzero()[:, 0]
    rows = rows[best_rows(scores[rows])]
    rule = (settings.nms.iou_threshold, settings.get("max_per_img"))
    rows = rows[suppressed(boxes[rows], scores[rows], *rule)]
    return boxes[rows], scores[rows]


def as_instances(
    boxes: Tensor, scores: Tensor, meta: Mapping[str, Any], rescale: bool
) -> InstanceData:
    """For mmdet, as label 0. With `rescale`, the boxes go back to pixels of the original image."""
    if rescale:
        factors = [*meta["scale_factor"]] * (boxes.shape[1] // 2)
        boxes = boxes / overlaps.uploaded(factors, boxes.device).float()
    return InstanceData(bboxes=boxes, scores=scores, labels=torch.zeros_like(scores).long())


def set_nms(boxes: Tensor, sets: Tensor, min_iou: float) -> Tensor:
    """NMS in which a box spares those of its own set (Chu et al., 2020). The best box is first.

    >>> boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 11], [0, 0, 10, 12]])
    >>> set_nms(boxes, torch.tensor([7, 3, 7]), 0.5).tolist()
    [0, 2]
    """
    suppresses = ((overlaps.ious(boxes, boxes) > min_iou) & (sets[:, None] != sets)).triu()
    is_kept = np.ones(len(boxes), dtype=bool)
    for row, victims in enumerate(suppresses.cpu().numpy()):
        if is_kept[row]:
            is_kept[victims] = False
    return overlaps.uploaded(np.flatnonzero(is_kept), boxes.device)
