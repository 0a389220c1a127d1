"""Labelling anchors and proposals in a crowd."""

import torch
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor

from widerperson.plugin.models import overlaps

UNUSED, NEGATIVE = -1, 0  # mmdet's codes; a positive is its target's row plus 1
_RUNNERS_UP = 32  # candidates that each target keeps, for ties and for when its best is taken


def assign(
    candidates: Tensor,
    targets: Tensor,
    ignored: Tensor,
    positive_iou: float,
    negative_iou: float,
    ignore_iof: float,
    match_every_target: bool,
) -> tuple[Tensor, Tensor]:
    """Each candidate's code and highest IoU, shapes (images, n).

    The boxes are `xyxy`, with shapes (images, count, 4). One with no area is filling.

    A candidate is positive from `positive_iou` up, even inside an ignore region. It is negative
    under `negative_iou`, unless one ignored box covers `ignore_iof` of it or more. With
    `match_every_target`, a target's best candidates are positive however low their IoU, and each
    target that overlaps any gets one to itself.
    """
    best_iou = candidates.new_zeros(candidates.shape[:2])
    codes = torch.full_like(best_iou, NEGATIVE, dtype=torch.long)
    if codes.numel() == 0:
        return codes, best_iou

    nearest, favourites = torch.zeros_like(codes), []
    step = max(1, overlaps.PAIRS_AT_ONCE // codes.numel())
    for start in range(0, targets.shape[1], step):
        iou = overlaps.ious(targets[:, start : start + step], candidates)
        block_iou, block_row = iou.max(dim=1)
        nearest = torch.where(block_iou > best_iou, block_row + start, nearest)
        best_iou = torch.maximum(best_iou, block_iou)
        if match_every_target:
            favourites.append(iou.topk(min(_RUNNERS_UP, codes.shape[1]), dim=2))

    codes.masked_fill_(best_iou >= negative_iou, UNUSED)
    codes.masked_fill_(overlaps.in_ignore_region(candidates, ignored, ignore_iof), UNUSED)
    codes = torch.where(best_iou >= positive_iou, nearest + 1, codes)

    if favourites:
        ious, rows = (torch.cat(column, dim=1) for column in zip(*favourites, strict=True))
        # A small person lies wholly inside several anchors, which tie up to rounding.
        is_tied = (ious >= ious[..., :1] * (1 - 1e-4)) & (ious > 0)
        ties = torch.zeros_like(codes).scatter_add_(1, rows.flatten(1), is_tied.flatten(1).long())
        codes = torch.where(ties > 0, nearest + 1, codes)
        images, taken, takers = _one_candidate_each(ious, rows)
        codes[images, taken] = takers + 1
    return codes, best_iou


def _one_candidate_each(ious: Tensor, rows: Tensor) -> Tensor:
    """Columns of image, candidate and target. The best-fitting target chooses first."""
    turns = ious[..., :1].argsort(dim=1, descending=True, stable=True)
    choices = torch.cat([turns, rows.masked_fill(ious <= 0, -1).take_along_dim(turns, dim=1)], 2)
    owners: dict[tuple[int, int], int] = {}
    for image, in_turn in enumerate(choices.tolist()):  # the batch's one wait for the device
        for target, *ranked in in_turn:
            if (free := next((row for row in ranked if (image, row) not in owners), -1)) >= 0:
                owners[image, free] = target
    triples = torch.tensor([(*place, target) for place, target in owners.items()], dtype=torch.long)
    return overlaps.uploaded(triples.view(-1, 3).T, rows.device)


@TASK_UTILS.register_module()
class CrowdAssigner(BaseAssigner):
    """`assign`, in the place of `MaxIoUAssigner`.

    That one has ignore regions off by default, forgets them in an image with no target, drops the
    positives that lie in them, and leaves a small person with no anchor.
    """

    def __init__(
        self,
        pos_iou_thr: float,
        neg_iou_thr: float,
        match_every_target: bool,
        ignore_iof_thr: float = overlaps.IGNORED_SHARE,
    ) -> None:
        self.rule = (pos_iou_thr, neg_iou_thr, ignore_iof_thr, match_every_target)

    @torch.no_grad()
    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **unused: object,
    ) -> AssignResult:
        targets = gt_instances.bboxes
        ignored = targets[:0] if gt_instances_ignore is None else gt_instances_ignore.bboxes
        candidates = pred_instances.priors[None]
        [codes], [best_iou] = assign(candidates, targets[None], ignored[None], *self.rule)
        label_by_code = torch.cat([codes.new_full([1], -1), gt_instances.labels])
        return AssignResult(len(targets), codes, best_iou, label_by_code[codes.clamp(min=0)])
