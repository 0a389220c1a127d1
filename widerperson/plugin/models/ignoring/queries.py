"""Ignore regions in the DETR family, whose heads get only each image's targets and metainfo."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models import DetectionTransformer, DETRHead, DINOHead
from mmdet.models.losses import DDQAuxLoss
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from torch import Tensor

from widerperson.plugin.models.ignoring.silencing import negatives_left_out
from widerperson.plugin.models.overlaps import in_ignore_region

Meta = Mapping[str, Any]
Targets = tuple[Tensor, ...]  # labels, their weights, and more


class _Detector(DetectionTransformer):
    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> Any:
        for sample in batch_data_samples:
            ignored = sample.get("ignored_instances")
            sample.set_metainfo(dict(ignored_xyxy=ignored.bboxes if ignored else None))
        return super().loss(batch_inputs, batch_data_samples)


class _Denoising(DINOHead):
    def _loss_dn_single(
        self, logits: Tensor, boxes: Tensor, batch_img_metas: Sequence[Meta], **others: Any
    ) -> Any:
        images = zip(boxes, batch_img_metas, strict=True)
        is_covered = torch.cat([_is_covered(_in_pixels(own, meta), meta) for own, meta in images])
        with negatives_left_out(self.loss_cls, is_covered):
            return super()._loss_dn_single(logits, boxes, batch_img_metas=batch_img_metas, **others)


class _Matching(DETRHead):
    def _get_targets_single(
        self, logits: Tensor, boxes: Tensor, people: Any, meta: Meta
    ) -> Targets:
        targets = super()._get_targets_single(logits, boxes, people, meta)
        return _without_covered(targets, self.num_classes, _in_pixels(boxes, meta), meta)


class _DenseQueries(DDQAuxLoss):
    def _get_target_single(
        self, scores: Tensor, boxes: Tensor, people: Tensor, labels: Tensor, meta: Meta, **more: Any
    ) -> Targets:
        targets = super()._get_target_single(scores, boxes, people, labels, meta, **more)
        return _without_covered(targets, scores.shape[1], boxes, meta)


RULES = (_Detector, _Denoising, _Matching, _DenseQueries)


def _without_covered(targets: Targets, background: int, boxes: Tensor, meta: Meta) -> Targets:
    labels, weights, *others = targets
    is_left_out = (labels == background) & _is_covered(boxes, meta)
    return labels, weights.masked_fill(is_left_out, 0), *others


def _is_covered(boxes_xyxy: Tensor, meta: Meta) -> Tensor:
    regions = meta.get("ignored_xyxy")
    return in_ignore_region(boxes_xyxy, boxes_xyxy[:0] if regions is None else regions)


def _in_pixels(shares_cxcywh: Tensor, meta: Meta) -> Tensor:
    height, width = meta["img_shape"]
    return bbox_cxcywh_to_xyxy(shares_cxcywh) * shares_cxcywh.new_tensor([width, height] * 2)
