"""Noticing that a model may give fewer boxes than an image has people."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import nn

log = logging.getLogger(__name__)

_CONFIDENT = 0.5
_PROPOSALS_PER_PERSON = 4  # fewer than an RPN spends on a person


class CapWatch:
    """Says which of a model's caps each image reached. `close` lets go of the model."""

    def __init__(self, model: nn.Module, model_config: Mapping[str, Any]) -> None:
        test = model_config.get("test_cfg") or {}
        stages = {"model.test_cfg": test} | {f"model.test_cfg.{k}": v for k, v in test.items()}
        self._caps = {
            f"{name}.max_per_img": stage["max_per_img"]
            for name, stage in stages.items()
            if isinstance(stage, Mapping) and "max_per_img" in stage
        }
        self._proposal_cap = self._caps.pop("model.test_cfg.rpn.max_per_img", None)
        self._proposal_scores: list[Any] = []
        self._rpn: Any = getattr(model, "rpn_head", None)
        if self._rpn:
            self._predict, self._rpn.predict = self._rpn.predict, self._propose

    def reached(self, samples: Sequence[Any]) -> list[list[str]]:
        """For each image of the batch that the model has just seen, a phrase for each cap.

        An RPN nearly always fills its cap, with boxes that are mostly background. That cap costs
        people only if even the last proposal is confident, or if the people are too many for it.
        """
        proposals, self._proposal_scores = self._proposal_scores, []
        reached = []
        for at, sample in enumerate(samples):
            scores, most = sample.pred_instances.scores, self._proposal_cap
            own = [f"{cap} ({name})" for name, cap in self._caps.items() if len(scores) >= cap]
            if most and len(proposals) == len(samples) and len(proposals[at]):
                is_crowded = _PROPOSALS_PER_PERSON * (scores >= _CONFIDENT).sum() >= most
                is_cut = proposals[at].min() >= _CONFIDENT
                if len(proposals[at]) >= most and (is_cut or is_crowded or len(scores) >= most):
                    own.append(f"{most} proposals (model.test_cfg.rpn.max_per_img)")
                elif is_cut:
                    own.append("candidates for proposals (model.test_cfg.rpn.nms_pre)")
            reached.append(own)
        return reached

    def close(self) -> None:
        if self._rpn:
            vars(self._rpn).pop("predict", None)

    def _propose(self, *args: Any, **settings: Any) -> Any:
        proposals = self._predict(*args, **settings)
        self._proposal_scores = [each.scores for each in proposals]
        return proposals


def warn_of_caps(reached_by_image: Iterable[Sequence[str]]) -> None:
    for cap, images in Counter(cap for own in reached_by_image for cap in own).items():
        log.warning(f"{images:,} images reached the cap of {cap}. Raise it, or people are missed.")
