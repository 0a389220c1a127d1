"""What each anchor or proposal of a batch is to learn. No shape here depends on a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.losses import CrossEntropyLoss, FocalLoss, L1Loss, SmoothL1Loss
from mmdet.models.task_modules import PseudoSampler, RandomSampler
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from widerperson.plugin.models import offsets, overlaps
from widerperson.plugin.models.assigner import NEGATIVE, UNUSED, CrowdAssigner, assign
from widerperson.plugin.models.sampler import DynamicSampler, sample


@dataclass(frozen=True)
class Targets:
    """Each has a row for each image, and a column for each candidate."""

    candidates: Tensor
    is_positive: Tensor
    is_negative: Tensor
    people: Tensor  # a positive's box; for the others it means nothing
    labels: Tensor  # the same

    @property
    def is_used(self) -> Tensor:
        return self.is_positive | self.is_negative

    def offsets(self, stds: Sequence[float]) -> Tensor:
        """Zeros for all but the positives."""
        wanted = offsets.encode(self.candidates, self.people, stds)
        return torch.where(self.is_positive[..., None], wanted, 0)


def overrides_none(part: object, stock: type, methods: Sequence[str]) -> bool:
    """Whether these are still mmdet's methods. A user's own would not be called for a batch."""
    return all(getattr(type(part), name) is getattr(stock, name) for name in methods)


def can_batch(assigner: Any, sampler: Any, settings: Any, head: Any) -> bool:
    """Whether `batch_targets` and `weighted_sum` do what these parts would do one by one.

    With any other part, such as a loss of the user's own, a head takes mmdet's way.
    """
    return (
        type(assigner) is CrowdAssigner
        and type(sampler) in (PseudoSampler, RandomSampler, DynamicSampler)
        and getattr(sampler, "neg_pos_ub", -1) < 0
        and max(settings.get("allowed_border", -1), settings.get("pos_weight", -1)) < 0
        and type(head.loss_cls) in (CrossEntropyLoss, FocalLoss)
        and type(head.loss_bbox) in (SmoothL1Loss, L1Loss)
        and {head.loss_cls.reduction, head.loss_bbox.reduction} == {"mean"}
        and offsets.is_plain(head.bbox_coder)
        and not head.reg_decoded_bbox
    )


@torch.no_grad()
def batch_targets(
    candidates: Tensor,
    is_real: Tensor,
    people: Sequence[InstanceData],
    ignored: Sequence[InstanceData | None],
    assigner: CrowdAssigner,
    sampler: Any,
) -> Targets:
    """Assign and sample. Of `candidates`, (images, n, 4), those not `is_real` are filling."""
    boxes = overlaps.stacked([each.bboxes for each in people])
    labels = pad_sequence([*(each.labels for each in people), people[0].labels.new_zeros(1)], True)
    regions = overlaps.stacked_regions(ignored, boxes.device)
    codes, _ = assign(candidates * is_real[..., None], boxes, regions, *assigner.rule)
    codes.masked_fill_(~is_real, UNUSED)
    if getattr(sampler, "add_gt_as_proposals", False):
        own = torch.arange(1, boxes.shape[1] + 1, device=boxes.device)
        codes = torch.cat([torch.where(overlaps.areas(boxes) > 0, own, UNUSED), codes], dim=1)
        candidates = torch.cat([boxes, candidates], dim=1)
    is_positive, is_negative = codes > 0, codes == NEGATIVE
    if not isinstance(sampler, PseudoSampler):
        quota = (sampler.num, sampler.pos_fraction, isinstance(sampler, DynamicSampler))
        is_positive, is_negative = sample(is_positive, is_negative, *quota)
    rows = (codes - 1).clamp(min=0)
    wanted = boxes.gather(1, rows[..., None].expand(-1, -1, 4))
    return Targets(candidates, is_positive, is_negative, wanted, labels[:-1].gather(1, rows))


def weighted_sum(loss: nn.Module, predicted: Tensor, wanted: Tensor, is_used: Tensor) -> Tensor:
    """One of mmdet's losses over the rows that are used. Given weights, it would read them."""
    each = loss(predicted, wanted, reduction_override="none")
    return torch.where(is_used.view(-1, *[1] * (each.ndim - 1)), each, 0).sum()
