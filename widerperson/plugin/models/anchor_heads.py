"""The RPN and RetinaNet's head: mmdet's layers, with the loss of a whole batch taken at once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from mmdet.models import RetinaHead, RPNHead
from mmdet.models.task_modules import AnchorGenerator, PseudoSampler
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from widerperson.plugin.models import offsets, overlaps, selection
from widerperson.plugin.models.float32 import Float32Conv2d
from widerperson.plugin.models.targets import batch_targets, can_batch, overrides_none, weighted_sum

Maps = Sequence[Tensor]  # one for each level, (images, anchors of a cell x values, rows, columns)
Metas = Sequence[dict[str, Any]]
_REPLACED = (
    *("get_anchors", "get_targets", "_get_targets_single", "loss_by_feat_single"),
    *("_predict_by_feat_single", "_bbox_post_process"),
)


@lru_cache(maxsize=32)
def anchor_grid(
    base_anchors: Tensor, stride_xy: tuple[int, int], rows: int, columns: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """One level's anchors in mmdet's order, (n, 4), and the x and y of the cell of each, (n, 2)."""
    y, x = torch.meshgrid(
        torch.arange(rows, device=device) * stride_xy[1],
        torch.arange(columns, device=device) * stride_xy[0],
        indexing="ij",
    )
    cells = torch.stack([x, y, x, y], dim=2).view(-1, 1, 4).float()
    anchors = cells + overlaps.uploaded(base_anchors, device)
    return anchors.flatten(0, 1), cells.expand_as(anchors)[..., :2].flatten(0, 1)


class _BatchedHead(nn.Module):
    """With settings that `can_batch` or `can_select` refuses, mmdet's own code runs instead."""

    loss_prefix = "loss"
    prior_generator: Any
    bbox_coder: Any
    sampler: Any
    loss_cls: Any
    loss_bbox: Any
    assigner: Any
    cls_out_channels: int
    test_cfg: Any

    def loss_by_feat(
        self,
        logits: Maps,
        moves: Maps,
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: Metas,
        batch_gt_instances_ignore: Sequence[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        people, metas = batch_gt_instances, batch_img_metas
        ignored = batch_gt_instances_ignore or [None] * len(people)
        if not (self._is_plain and can_batch(self.assigner, self.sampler, self.train_cfg, self)):
            return super().loss_by_feat(logits, moves, people, metas, ignored)  # type: ignore[misc]
        anchors, cells = (torch.cat(column) for column in zip(*self._grids(logits), strict=True))
        padded_wh = overlaps.uploaded([meta["pad_shape"][1::-1] for meta in metas], cells.device)
        is_real = (cells < padded_wh[:, None]).all(dim=2)  # not in the padding to another's size
        candidates = anchors.expand(len(people), -1, -1)
        targets = batch_targets(candidates, is_real, people, ignored, self.assigner, self.sampler)

        classes = torch.arange(self.cls_out_channels, device=cells.device)
        one_hot = (targets.labels[..., None] == classes) & targets.is_positive[..., None]
        count = targets.is_positive.sum(dim=1).clamp(min=1).sum()
        if not isinstance(self.sampler, PseudoSampler):
            count += targets.is_negative.sum(dim=1).clamp(min=1).sum()
        logits_by_anchor = torch.cat(_by_anchor(logits, len(classes)), dim=1).flatten(0, 1)
        moves_by_anchor = torch.cat(_by_anchor(moves, 4), dim=1).flatten(0, 1)
        wanted = targets.offsets(self.bbox_coder.stds).flatten(0, 1)
        sums = dict(
            cls=weighted_sum(
                self.loss_cls, logits_by_anchor, one_hot.flatten(0, 1).float(), targets.is_used
            ),
            bbox=weighted_sum(self.loss_bbox, moves_by_anchor, wanted, targets.is_positive),
        )
        return {f"{self.loss_prefix}_{name}": total / count for name, total in sums.items()}

    def predict_by_feat(
        self,
        logits: Maps,
        moves: Maps,
        batch_img_metas: Metas,
        cfg: Any = None,
        rescale: bool = False,
        **others: Any,
    ) -> list[InstanceData]:
        if others or not self.can_select(settings := cfg or self.test_cfg):
            given = dict(batch_img_metas=batch_img_metas, cfg=cfg, rescale=rescale, **others)
            return super().predict_by_feat(logits, moves, **given)  # type: ignore[misc]
        results = []
        for at, meta in enumerate(batch_img_metas):
            size_wh = overlaps.uploaded(meta["img_shape"][1::-1], logits[0].device)
            own = [[level[at : at + 1].detach() for level in maps] for maps in (logits, moves)]
            boxes, scores = self.select(own[0], own[1], size_wh, settings)
            results.append(selection.as_instances(boxes, scores, meta, rescale))
        return results

    def select(
        self, logits: Maps, moves: Maps, size_wh: Tensor, settings: Any
    ) -> tuple[Tensor, Tensor]:
        """The boxes and scores of a batch of one image, the best first."""
        raise NotImplementedError

    def can_select(self, settings: Any) -> bool:
        return (
            self._is_plain
            and self.cls_out_channels == 1
            and selection.is_plain(settings)
            and settings.get("min_bbox_size") == 0
        )

    @property
    def _is_plain(self) -> bool:
        is_grid = type(self.prior_generator) is AnchorGenerator
        is_usual = is_grid and bool(self.use_sigmoid_cls) and offsets.is_plain(self.bbox_coder)
        stock = RPNHead if isinstance(self, RPNHead) else RetinaHead
        return is_usual and overrides_none(self, stock, _REPLACED)

    def _grids(self, maps: Maps) -> list[tuple[Tensor, Tensor]]:
        make = anchor_grid.__wrapped__ if selection.is_exporting() else anchor_grid
        levels = zip(self.prior_generator.base_anchors, self.prior_generator.strides, strict=True)
        return [
            make(base_anchors, stride_xy, each.shape[2], each.shape[3], each.device)
            for (base_anchors, stride_xy), each in zip(levels, maps, strict=True)
        ]

    def _candidates(
        self, logits: Maps, moves: Maps, size_wh: Tensor, settings: Any
    ) -> tuple[Tensor, Tensor]:
        """The boxes and scores of each level's `nms_pre` best anchors, level by level."""
        boxes, scores = [], []
        levels = zip(_by_anchor(logits, 1), _by_anchor(moves, 4), self._grids(logits), strict=True)
        for own_logits, own_moves, (anchors, _) in levels:
            rows = selection.best_rows(own_logits.flatten(), settings.get("nms_pre"))
            boxes.append(offsets.decode(anchors[rows], own_moves[0][rows], self.bbox_coder.stds))
            scores.append(own_logits.flatten()[rows].sigmoid())
        return selection.clipped(torch.cat(boxes), size_wh), torch.cat(scores)


def _by_anchor(maps: Maps, values: int) -> list[Tensor]:
    """Each level as (images, anchors, values)."""
    return [each.permute(0, 2, 3, 1).reshape(each.shape[0], -1, values) for each in maps]


@MODELS.register_module()
class Float32RPNHead(_BatchedHead, RPNHead):
    loss_prefix = "loss_rpn"
    rpn_cls: nn.Conv2d
    rpn_reg: nn.Conv2d

    def _init_layers(self) -> None:
        super()._init_layers()
        self.rpn_cls = Float32Conv2d.like(self.rpn_cls)
        self.rpn_reg = Float32Conv2d.like(self.rpn_reg)

    def can_select(self, settings: Any) -> bool:
        """On a pyramid, NMS goes level by level, which is left to mmdet."""
        return self.prior_generator.num_levels == 1 and super().can_select(settings)

    def select(
        self, logits: Maps, moves: Maps, size_wh: Tensor, settings: Any
    ) -> tuple[Tensor, Tensor]:
        boxes, scores = self._candidates(logits, moves, size_wh, settings)
        # Leaving out the boxes with no area would wait for the device. NMS drops them for nothing
        # once each is a copy of the best box, with no score.
        is_whole = overlaps.areas(boxes) > 0
        scores = scores * is_whole
        boxes = torch.where(is_whole[:, None], boxes, boxes[scores.argmax(dim=0, keepdim=True)])
        kept = selection.suppressed(boxes, scores, settings.nms.iou_threshold, settings.max_per_img)
        return boxes[kept], scores[kept]


@MODELS.register_module()
class Float32RetinaHead(_BatchedHead, RetinaHead):
    retina_cls: nn.Conv2d
    retina_reg: nn.Conv2d

    def _init_layers(self) -> None:
        super()._init_layers()
        self.retina_cls = Float32Conv2d.like(self.retina_cls)
        self.retina_reg = Float32Conv2d.like(self.retina_reg)

    def select(
        self, logits: Maps, moves: Maps, size_wh: Tensor, settings: Any
    ) -> tuple[Tensor, Tensor]:
        boxes, scores = self._candidates(logits, moves, size_wh, settings)
        return selection.final(boxes, scores * (overlaps.areas(boxes) > 0), settings)
