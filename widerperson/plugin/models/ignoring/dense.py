"""Ignore regions in the one-stage heads that have one prediction for each cell.

Their anchors are points or squares, which say little of what a cell sees, so the rule is applied
to the box that it predicts. Each `_..._boxes` gives those as `xyxy`, (images, cells, 4), in the
groups and the order in which the head's loss takes them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from mmdet.models import ATSSHead, FCOSHead, GFLHead, YOLOXHead
from mmdet.structures.bbox import distance2bbox
from mmengine.structures import InstanceData
from torch import Tensor

from widerperson.plugin.models.ignoring.wrapping import Stock, negatives_left_out, wrap
from widerperson.plugin.models.overlaps import in_ignore_region, stacked_regions

Maps = Sequence[Tensor]


def install() -> None:
    for head, boxes_of, loss in (
        (ATSSHead, _atss_boxes, "loss_cls"),
        (FCOSHead, _fcos_boxes, "loss_cls"),
        (GFLHead, _gfl_boxes, "loss_cls"),
        (YOLOXHead, _yolox_boxes, "loss_obj"),
    ):
        wrap(head, "loss_by_feat", partial(_loss_by_feat, boxes_of, loss))


def _loss_by_feat(
    boxes_of: Callable[[Any, Maps], list[Tensor]],
    loss: str,
    head: Any,
    stock: Stock,
    bbox_preds: Maps,
    batch_gt_instances_ignore: Sequence[InstanceData | None] | None = None,
    **unused: Any,
) -> dict[str, Any]:
    if not batch_gt_instances_ignore or not any(batch_gt_instances_ignore):
        return stock()
    regions = stacked_regions(batch_gt_instances_ignore, bbox_preds[0].device)
    groups = boxes_of(head, [each.detach().float() for each in bbox_preds])
    is_covered = torch.cat([in_ignore_region(boxes, regions).flatten() for boxes in groups])
    with negatives_left_out(getattr(head, loss), is_covered):
        return stock()


def _levels(head: Any, maps: Maps, **settings: Any) -> list[tuple[Tensor, Tensor, int]]:
    """For each map: its priors, its values as (images, cells, channels), and its stride."""
    generator, sizes = head.prior_generator, [each.shape[2:] for each in maps]
    priors = generator.grid_priors(sizes, device=maps[0].device, **settings)
    return [
        (own, values.flatten(2).transpose(1, 2), stride)
        for own, values, (stride, _) in zip(priors, maps, generator.strides, strict=True)
    ]


def _atss_boxes(head: Any, maps: Maps) -> list[Tensor]:
    return [
        torch.stack([head.bbox_coder.decode(anchors, own) for own in offsets])
        for anchors, offsets, _ in _levels(head, maps)
    ]


def _fcos_boxes(head: Any, maps: Maps) -> list[Tensor]:
    is_in_cells = head.norm_on_bbox and head.training
    return [
        distance2bbox(points, reach * stride if is_in_cells else reach)
        for points, reach, stride in _levels(head, maps)
    ]


def _gfl_boxes(head: Any, maps: Maps) -> list[Tensor]:
    return [
        distance2bbox(
            head.anchor_center(anchors), head.integral(bins).view(len(bins), -1, 4) * stride
        )
        for anchors, bins, stride in _levels(head, maps)
    ]


def _yolox_boxes(head: Any, maps: Maps) -> list[Tensor]:
    priors, offsets, _ = zip(*_levels(head, maps, with_stride=True), strict=True)
    return [head._bbox_decode(torch.cat(priors), torch.cat(offsets, dim=1))]
