"""The paper's dynamic sample strategy (section IV-A)."""

from typing import Any

from mmdet.models.task_modules import AssignResult, RandomSampler
from mmdet.registry import TASK_UTILS
from torch import Tensor


def negatives_wanted(positives: int, samples: int, positive_fraction: float) -> int:
    """Enough to fill `samples`, or to keep the ratio if the positives are past their quota.

    >>> negatives_wanted(10, 128, 0.25), negatives_wanted(300, 128, 0.25)
    (118, 900)
    """
    return max(samples, round(positives / positive_fraction)) - positives


@TASK_UTILS.register_module()
class DynamicSampler(RandomSampler):
    """Keeps every positive and draws `negatives_wanted` negatives, or all if there are fewer."""

    def _sample_pos(self, assign_result: AssignResult, num_expected: int, **unused: Any) -> Tensor:
        return (assign_result.gt_inds > 0).nonzero().flatten()

    def _sample_neg(self, assign_result: AssignResult, num_expected: int, **unused: Any) -> Tensor:
        positives = self.num - num_expected  # mmdet asks for what the positives left of `num`
        wanted = negatives_wanted(positives, self.num, self.pos_fraction)
        return super()._sample_neg(assign_result, wanted)
