"""The second stage of the improved Faster R-CNN."""

from typing import Any

import torch
from mmdet.models import BBoxHead, StandardRoIHead
from mmdet.models.losses import accuracy
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from widerperson.plugin.models import offsets, overlaps, selection
from widerperson.plugin.models.targets import batch_targets, can_batch, overrides_none, weighted_sum

Features = tuple[Tensor, ...]
_REPLACED = (
    *("loss_and_target", "loss", "get_targets", "_get_targets_single"),
    *("predict_by_feat", "_predict_by_feat_single"),
)


@MODELS.register_module()
class ChunkedRoIHead(StandardRoIHead):
    """Holds the activations of `rois_at_once` RoIs at most, with the same result.

    ResNet-50's conv5 keeps several megabytes for each RoI, and dynamic sampling can give thousands.
    In training, all chunks but the last are computed again for the backward pass, which starts with
    the last and so has freed it by then.

    With settings that `can_batch` or `can_select` refuses, mmdet's own code runs instead.
    """

    def __init__(self, rois_at_once: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.rois_at_once = rois_at_once

    def loss(
        self, x: Features, proposals: list[InstanceData], samples: SampleList
    ) -> dict[str, Tensor]:
        head, parts = self.bbox_head, (self.bbox_assigner, self.bbox_sampler)
        if not (self._is_plain and can_batch(*parts, self.train_cfg, head)):
            return super().loss(x, proposals, samples)
        candidates = overlaps.stacked([each.bboxes for each in proposals])
        people = [sample.gt_instances for sample in samples]
        ignored = [sample.get("ignored_instances") for sample in samples]
        targets = batch_targets(candidates, overlaps.areas(candidates) > 0, people, ignored, *parts)

        drawn = targets.is_used.nonzero(as_tuple=True)  # the one wait for the device
        predicted = self._bbox_forward(x, torch.column_stack([drawn[0], targets.candidates[drawn]]))
        logits, is_positive = predicted["cls_score"], targets.is_positive[drawn]
        labels, count = (~is_positive).long(), max(1, len(logits))
        wanted = targets.offsets(head.bbox_coder.stds)[drawn]
        moves = weighted_sum(head.loss_bbox, predicted["bbox_pred"], wanted, is_positive)
        return dict(
            loss_cls=head.loss_cls(logits, labels, reduction_override="none").sum() / count,
            acc=accuracy(logits, labels),
            loss_bbox=moves / count,
        )

    def predict_bbox(
        self,
        x: Features,
        batch_img_metas: list[dict[str, Any]],
        rpn_results_list: list[InstanceData],
        rcnn_test_cfg: Any,
        rescale: bool = False,
    ) -> list[InstanceData]:
        rois = bbox2roi([proposals.bboxes for proposals in rpn_results_list])
        outputs = self._bbox_forward(x, rois)
        objectness = torch.cat([proposals.scores for proposals in rpn_results_list])
        logits = self._final_logits(outputs["cls_score"], objectness)
        counts = [len(proposals) for proposals in rpn_results_list]
        by_image = [column.split(counts) for column in (rois, logits, outputs["bbox_pred"])]
        if not self.can_select(rcnn_test_cfg):
            return self.bbox_head.predict_by_feat(
                *by_image, batch_img_metas, rcnn_test_cfg, rescale
            )
        results = []
        for meta, own_rois, own_logits, moves in zip(batch_img_metas, *by_image, strict=True):
            size_wh = overlaps.uploaded(meta["img_shape"][1::-1], rois.device)
            found = self._select(own_rois[:, 1:], own_logits, moves, size_wh, rcnn_test_cfg)
            results.append(selection.as_instances(*found, meta, rescale))
        return results

    def find(
        self, x: Features, proposals: Tensor, objectness: Tensor, size_wh: Tensor, most: int
    ) -> tuple[Tensor, Tensor]:
        """`predict_bbox` for a batch of one, from tensors to tensors, as an export needs.

        A graph has a fixed number of chunks, so where `most` proposals need several, fewer are
        filled up to that.
        """
        rois = torch.cat([torch.zeros_like(proposals[:, :1]), proposals], dim=1)
        chunks = [rois]
        if most > self.rois_at_once:
            rows = torch.arange(most).split(self.rois_at_once)
            chunks = [rois[each % rois.shape[0]] for each in rows]
        outputs = zip(*(self._predict_chunk(x, chunk) for chunk in chunks), strict=True)
        logits, moves = (torch.cat(column)[: rois.shape[0]] for column in outputs)
        logits = self._final_logits(logits, objectness)
        return self._select(proposals, logits, moves, size_wh, self.test_cfg)

    def can_select(self, settings: Any) -> bool:
        return self._is_plain and selection.is_plain(settings)

    @property
    def _is_plain(self) -> bool:
        """Whether it has one class, a softmax, no masks, and mmdet's usual loss and boxes."""
        head = self.bbox_head
        return (
            overrides_none(head, BBoxHead, _REPLACED)
            and overrides_none(self, StandardRoIHead, ["bbox_loss"])
            and head.num_classes == 1
            and offsets.is_plain(head.bbox_coder)
            and not (self.with_mask or head.custom_cls_channels)
        )

    def _final_logits(self, logits: Tensor, objectness: Tensor) -> Tensor:
        return logits

    def _select(
        self, proposals: Tensor, logits: Tensor, moves: Tensor, size_wh: Tensor, settings: Any
    ) -> tuple[Tensor, Tensor]:
        boxes = offsets.decode(proposals, moves, self.bbox_head.bbox_coder.stds)
        scores = logits.softmax(dim=1)[:, 0]
        return selection.final(selection.clipped(boxes, size_wh), scores, settings)

    def _bbox_forward(self, x: Features, rois: Tensor) -> dict[str, Any]:
        ends = range(len(rois) - self.rois_at_once, 0, -self.rois_at_once)  # the last is a full one
        *rest, last = rois.tensor_split(list(reversed(ends)))
        outputs = [checkpoint(self._predict_chunk, x, each, use_reentrant=False) for each in rest]
        outputs.append(self._predict_chunk(x, last))
        scores, moves = (torch.cat(column) for column in zip(*outputs, strict=True))
        return dict(cls_score=scores, bbox_pred=moves, bbox_feats=None)

    def _predict_chunk(self, x: Features, rois: Tensor) -> tuple[Tensor, Tensor]:
        result = super()._bbox_forward(x, rois)
        return result["cls_score"], result["bbox_pred"]


@MODELS.register_module()
class ScoreFusingRoIHead(ChunkedRoIHead):
    """Scores a detection by the geometric mean of its own score and its proposal's.

    This is not in the paper. The two stages make different mistakes when neither has trained long.
    """

    def _final_logits(self, logits: Tensor, objectness: Tensor) -> Tensor:
        person = (logits.softmax(dim=1)[:, 0] * objectness).sqrt()
        return torch.stack([person, 1 - person], dim=1).log()
