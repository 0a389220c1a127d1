"""Ignore regions in the one-stage heads that have one prediction for each cell.

Their anchors are points or squares, which say little of what a cell sees, so the rule is applied
to the box that it predicts.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import ATSSHead, FCOSHead, GFLHead, YOLOXHead
from mmdet.structures.bbox import distance2bbox
from torch import Tensor, nn

from widerperson.plugin.models.ignoring.silencing import negatives_left_out
from widerperson.plugin.models.overlaps import in_ignore_region, stacked_regions

Maps = Sequence[Tensor]


class _DenseHead(nn.Module):
    _background_loss = "loss_cls"

    def _predicted_boxes(self, maps: Maps) -> list[Tensor]:
        """`xyxy`, as (images, cells, 4), in the groups and the order that the loss takes them."""
        raise NotImplementedError

    def loss_by_feat(self, *args: Any, **settings: Any) -> dict[str, Any]:
        stock = super().loss_by_feat  # type: ignore[misc]
        given = inspect.signature(stock).bind(*args, **settings).arguments
        if not any(ignored := given.get("batch_gt_instances_ignore") or []):
            return stock(*args, **settings)
        maps = [each.detach().float() for each in given["bbox_preds"]]
        regions = stacked_regions(ignored, maps[0].device)
        groups = (in_ignore_region(each, regions).flatten() for each in self._predicted_boxes(maps))
        with negatives_left_out(getattr(self, self._background_loss), torch.cat(list(groups))):
            return stock(*args, **settings)


class _ATSS(_DenseHead, ATSSHead):
    def _predicted_boxes(self: Any, maps: Maps) -> list[Tensor]:
        return [
            torch.stack([self.bbox_coder.decode(anchors, own) for own in offsets])
            for anchors, offsets, _ in _levels(self, maps)
        ]


class _FCOS(_DenseHead, FCOSHead):
    def _predicted_boxes(self: Any, maps: Maps) -> list[Tensor]:
        is_in_cells = self.norm_on_bbox and self.training
        return [
            distance2bbox(points, reach * stride if is_in_cells else reach)
            for points, reach, stride in _levels(self, maps)
        ]


class _GFL(_DenseHead, GFLHead):
    def _predicted_boxes(self: Any, maps: Maps) -> list[Tensor]:
        return [
            distance2bbox(
                self.anchor_center(anchors), self.integral(bins).view(len(bins), -1, 4) * stride
            )
            for anchors, bins, stride in _levels(self, maps)
        ]


class _YOLOX(_DenseHead, YOLOXHead):
    _background_loss = "loss_obj"

    def _predicted_boxes(self: Any, maps: Maps) -> list[Tensor]:
        priors, offsets, _ = zip(*_levels(self, maps, with_stride=True), strict=True)
        return [self._bbox_decode(torch.cat(priors), torch.cat(offsets, dim=1))]


RULES = (_ATSS, _FCOS, _GFL, _YOLOX)


def _levels(head: Any, maps: Maps, **settings: Any) -> list[tuple[Tensor, Tensor, int]]:
    """For each map: its priors, its values as (images, cells, channels), and its stride."""
    generator, sizes = head.prior_generator, [each.shape[2:] for each in maps]
    priors = generator.grid_priors(sizes, device=maps[0].device, **settings)
    return [
        (own, values.flatten(2).transpose(1, 2), stride)
        for own, values, (stride, _) in zip(priors, maps, generator.strides, strict=True)
    ]
