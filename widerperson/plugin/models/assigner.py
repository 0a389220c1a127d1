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
    """Each candidate's code and highest IoU, shapes (n,). All boxes are `xyxy`; any may be empty.

    A candidate is positive from `positive_iou` up, even inside an ignore region. It is negative
    under `negative_iou`, unless one ignored box covers `ignore_iof` of it or more. With
    `match_every_target`, a target's best candidates are positive however low their IoU, and each
    target that overlaps any gets one to itself.
    """
    best_iou = candidates.new_zeros(len(candidates))
    codes = torch.full_like(best_iou, NEGATIVE, dtype=torch.long)
    if len(candidates) == 0:
        return codes, best_iou

    nearest, favourites = torch.zeros_like(codes), []
    step = max(1, overlaps.PAIRS_AT_ONCE // len(candidates))
    for start in range(0, len(targets), step):
        iou = overlaps.ious(targets[start : start + step], candidates)
        block_iou, block_row = iou.max(dim=0)
        nearest = torch.where(block_iou > best_iou, block_row + start, nearest)
        best_iou = torch.maximum(best_iou, block_iou)
        if match_every_target:
            favourites.append(iou.topk(min(_RUNNERS_UP, len(candidates)), dim=1))

    codes.masked_fill_(best_iou >= negative_iou, UNUSED)
    codes.masked_fill_(overlaps.in_ignore_region(candidates, ignored, ignore_iof), UNUSED)
    codes = torch.where(best_iou >= positive_iou, nearest + 1, codes)

    if favourites:
        ious, rows = (torch.cat(column) for column in zip(*favourites, strict=True))
        # A small person lies wholly inside several anchors, which tie up to rounding.
        is_tied = (ious >= ious[:, :1] * (1 - 1e-4)) & (ious > 0)
        ties = torch.zeros_like(codes).index_add_(0, rows.flatten(), is_tied.flatten().long())
        codes = torch.where(ties > 0, nearest + 1, codes)
        owners = _one_candidate_each(ious, rows)
        taken, takers = codes.new_tensor([list(owners), list(owners.values())])
        codes[taken] = takers + 1
    return codes, best_iou


def _one_candidate_each(ious: Tensor, rows: Tensor) -> dict[int, int]:
    """Candidate to target. The best-fitting target chooses first among its ranked `rows`."""
    turns = ious[:, 0].argsort(descending=True, stable=True)
    choices = torch.column_stack([turns, rows.masked_fill(ious <= 0, -1)[turns]])
    owners: dict[int, int] = {}
    for target, *ranked in choices.tolist():  # the assigner's one wait for the device
        free = next((row for row in ranked if row not in owners), -1)
        if free >= 0:
            owners[free] = target
    return owners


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
        self._rule = (pos_iou_thr, neg_iou_thr, ignore_iof_thr, match_every_target)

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
        codes, best_iou = assign(pred_instances.priors, targets, ignored, *self._rule)
        label_by_code = torch.cat([codes.new_tensor([-1]), gt_instances.labels])
        return AssignResult(len(targets), codes, best_iou, label_by_code[codes.clamp(min=0)])
