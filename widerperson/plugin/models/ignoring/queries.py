"""Ignore regions in the DETR family, whose heads get only each image's targets and metainfo."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models import DetectionTransformer, DETRHead, DINOHead
from mmdet.models.losses import DDQAuxLoss
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from torch import Tensor

from widerperson.plugin.models.ignoring.wrapping import Stock, negatives_left_out, wrap
from widerperson.plugin.models.overlaps import in_ignore_region

Meta = Mapping[str, Any]
Targets = tuple[Tensor, ...]  # labels, their weights, and more


def install() -> None:
    wrap(DetectionTransformer, "loss", _loss)
    wrap(DETRHead, "_get_targets_single", _matched_targets)
    wrap(DDQAuxLoss, "_get_target_single", _dense_targets)
    wrap(DINOHead, "_loss_dn_single", _denoising_loss)


def _loss(detector: object, stock: Stock, batch_data_samples: SampleList, **unused: Any) -> Any:
    for sample in batch_data_samples:
        ignored = sample.get("ignored_instances")
        sample.set_metainfo(dict(ignored_xyxy=ignored.bboxes if ignored else None))
    return stock()


def _matched_targets(
    head: Any, stock: Stock, bbox_pred: Tensor, img_meta: Meta, **unused: Any
) -> Targets:
    return _without_covered(stock(), head.num_classes, _in_pixels(bbox_pred, img_meta), img_meta)


def _dense_targets(
    loss: object,
    stock: Stock,
    cls_scores: Tensor,
    bbox_preds: Tensor,
    img_meta: Meta,
    **unused: Any,
) -> Targets:
    return _without_covered(stock(), cls_scores.shape[1], bbox_preds, img_meta)


def _denoising_loss(
    head: Any, stock: Stock, dn_bbox_preds: Tensor, batch_img_metas: Sequence[Meta], **unused: Any
) -> Any:
    images = zip(dn_bbox_preds, batch_img_metas, strict=True)
    is_covered = torch.cat([_is_covered(_in_pixels(boxes, meta), meta) for boxes, meta in images])
    with negatives_left_out(head.loss_cls, is_covered):
        return stock()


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
