"""The paper's dynamic sample strategy (section IV-A)."""

from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, RandomSampler
from mmdet.registry import TASK_UTILS
from torch import Tensor


def negatives_wanted(positives: Tensor, samples: int, positive_fraction: float) -> Tensor:
    """Enough to fill `samples`, or to keep the ratio if the positives are past their quota.

    >>> negatives_wanted(torch.tensor([10, 300]), 128, 0.25).tolist()
    [118, 900]
    """
    return (positives / positive_fraction).round().long().clamp(min=samples) - positives


def sample(
    is_positive: Tensor,
    is_negative: Tensor,
    samples: int,
    positive_fraction: float,
    is_dynamic: bool,
) -> tuple[Tensor, Tensor]:
    """The positives and negatives that are drawn in each image, as masks of (images, n).

    Unless it `is_dynamic`, this draws `samples` in all, as mmdet's `RandomSampler` does.
    """
    order = torch.randperm(is_positive.shape[1], device=is_positive.device)

    def drawn(is_candidate: Tensor, count: Tensor | int) -> Tensor:
        is_early = is_candidate.index_select(1, order).cumsum(dim=1) <= count
        return is_candidate & torch.empty_like(is_early).index_copy_(1, order, is_early)

    if not is_dynamic:
        is_positive = drawn(is_positive, int(samples * positive_fraction))
    positives = is_positive.sum(dim=1, keepdim=True)
    return is_positive, drawn(is_negative, negatives_wanted(positives, samples, positive_fraction))


@TASK_UTILS.register_module()
class DynamicSampler(RandomSampler):
    """Keeps every positive and draws `negatives_wanted` negatives, or all if there are fewer."""

    def _sample_pos(self, assign_result: AssignResult, num_expected: int, **unused: Any) -> Tensor:
        return (assign_result.gt_inds > 0).nonzero().flatten()

    def _sample_neg(self, assign_result: AssignResult, num_expected: int, **unused: Any) -> Tensor:
        positives = self.num - num_expected  # mmdet asks for what the positives left of `num`
        wanted = int(negatives_wanted(torch.tensor(positives), self.num, self.pos_fraction))
        return super()._sample_neg(assign_result, wanted)
