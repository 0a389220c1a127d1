"""CrowdDet (Chu et al., 2020), in which a proposal predicts two people, with our ignore handling.

The layers are mmdet's. Its assigner and loss are not used: the one takes the ignore regions of the
usual pipeline for people, and both fail on images with few people or none. Its set NMS waits for
the device several times for each box.
"""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import MultiInstanceRoIHead
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_iou

from widerperson.errors import InputError
from widerperson.plugin.models import selection


def two_targets(proposals: Tensor, people: Tensor, min_iou: float) -> tuple[Tensor, Tensor]:
    """The two people who overlap each proposal most, (n, 2, 4), and whether each is there, (n, 2).

    Where fewer reach `min_iou`, the box is the proposal's own.
    """
    overlaps = F.pad(box_iou(proposals, people), (0, 2))
    best, rows = overlaps.topk(2, dim=1)
    present = best >= min_iou
    boxes = F.pad(people, (0, 0, 0, 2))[rows]
    return torch.where(present[..., None], boxes, proposals[:, None]), present


def emd_loss(logits: Tensor, offsets: Tensor, present: Tensor, wanted: Tensor) -> Tensor:
    """The mean over RoIs of the cheaper way to pair two predictions with two targets.

    Shapes are (n, 2, 2) with background first, (n, 2, 4), (n, 2) and (n, 2, 4).
    """
    wanted = torch.where(present[..., None], wanted, 0)  # a proposal of no area gives NaN

    def cost(order: list[int]) -> Tensor:
        classes = F.cross_entropy(
            logits[:, order].transpose(1, 2), present.long(), reduction="none"
        )
        boxes = F.smooth_l1_loss(offsets[:, order], wanted, reduction="none").sum(dim=2)
        return (classes + boxes * present).sum(dim=1)

    return torch.minimum(cost([0, 1]), cost([1, 0])).sum() / max(1, len(logits))


@MODELS.register_module()
class CrowdDetRoIHead(MultiInstanceRoIHead):
    """Samples RoIs as any two-stage detector here does, then gives each its two targets."""

    def __init__(self, min_iou: float = 0.5, **settings: Any) -> None:
        super().__init__(**settings)
        self.min_iou = min_iou

    def loss(
        self, x: tuple[Tensor], rpn_results_list: list[InstanceData], batch_data_samples: SampleList
    ) -> dict[str, Tensor]:
        proposals, offsets, present = [], [], []
        for found, sample in zip(rpn_results_list, batch_data_samples, strict=True):
            found.priors, people = found.pop("bboxes"), sample.gt_instances
            assigned = self.bbox_assigner.assign(found, people, sample.get("ignored_instances"))
            priors = self.bbox_sampler.sample(assigned, found, people).priors
            boxes, is_there = two_targets(priors, people.bboxes, self.min_iou)
            encode = self.bbox_head.bbox_coder.encode
            proposals.append(priors)
            offsets.append(torch.stack([encode(priors, each) for each in boxes.unbind(1)], dim=1))
            present.append(is_there)
        predicted = self._bbox_forward(x, bbox2roi(proposals))
        logits, moves = predicted["cls_score"].view(-1, 2, 2), predicted["bbox_pred"].view(-1, 2, 4)
        return dict(loss_emd=emd_loss(logits, moves, torch.cat(present), torch.cat(offsets)))

    def predict_bbox(
        self,
        x: tuple[Tensor],
        batch_img_metas: list[dict[str, Any]],
        rpn_results_list: list[InstanceData],
        rcnn_test_cfg: ConfigDict,
        rescale: bool = False,
    ) -> list[InstanceData]:
        """Each proposal's two people, after set NMS, in the order of their scores."""
        if rcnn_test_cfg.nms.get("type", "nms") != "nms":
            raise InputError("CrowdDet has only set NMS. Give model.test_cfg.rcnn.nms.type=nms.")
        predicted = self._bbox_forward(x, bbox2roi([each.bboxes for each in rpn_results_list]))
        counts, settings = [2 * len(each) for each in rpn_results_list], rcnn_test_cfg
        scores = predicted["cls_score"].view(-1, 2).softmax(dim=1)[:, 1].split(counts)
        moves, results = predicted["bbox_pred"].view(-1, 4).split(counts), []
        for meta, proposals, own_scores, own_moves in zip(
            batch_img_metas, rpn_results_list, scores, moves, strict=True
        ):
            rows = (own_scores > settings.score_thr).nonzero()[:, 0]
            rows = rows[selection.best_rows(own_scores[rows])]
            decode = self.bbox_head.bbox_coder.decode
            boxes = decode(proposals.bboxes[rows // 2], own_moves[rows], meta["img_shape"])
            kept = selection.set_nms(boxes, rows // 2, settings.nms.iou_threshold)
            kept = kept[: settings.max_per_img]
            results.append(
                selection.as_instances(boxes[kept], own_scores[rows[kept]], meta, rescale)
            )
        return results
