"""Noticing that a model may give fewer boxes than an image has people."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from mmdet.models import YOLOXHead  # which reads no `nms_pre`
from torch import Tensor, nn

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
        self._settings, self._closing = test, ExitStack()
        self._proposal_scores: list[Tensor] = []
        self._logits: Sequence[Tensor] = ()  # of each group that `nms_pre` limits: (images, ...)
        head: Any = getattr(model, "bbox_head", None)
        if rpn := getattr(model, "rpn_head", None):
            self._watch(rpn, "predict", self._note_proposals)
        elif hasattr(head, "candidates"):
            self._watch(head, "candidates", lambda found: self._note_logits([found[:1]]))
        elif getattr(head, "use_sigmoid_cls", False) and not isinstance(head, YOLOXHead):
            self._watch(head, "forward", self._note_logits)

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
            if any(self._has_too_many(group[at]) for group in self._logits):
                own.append(f"{self._settings['nms_pre']:,} candidates (model.test_cfg.nms_pre)")
            reached.append(own)
        return reached

    def close(self) -> None:
        self._closing.close()

    def _watch(self, part: Any, method: str, note: Callable[[Any], None]) -> None:
        stock = getattr(part, method)

        def noted(*args: Any, **settings: Any) -> Any:
            note(outputs := stock(*args, **settings))
            return outputs

        setattr(part, method, noted)
        self._closing.callback(delattr, part, method)

    def _note_proposals(self, proposals: Sequence[Any]) -> None:
        self._proposal_scores = [each.scores for each in proposals]

    def _note_logits(self, outputs: Sequence[Sequence[Tensor]]) -> None:
        self._logits = outputs[0] if (self._settings.get("nms_pre") or 0) > 0 else ()

    def _has_too_many(self, logits: Tensor) -> bool:
        is_candidate = logits.sigmoid() > self._settings.get("score_thr", 0)
        return bool(is_candidate.sum() > self._settings["nms_pre"])


def warn_of_caps(reached_by_image: Iterable[Sequence[str]]) -> None:
    for cap, images in Counter(cap for own in reached_by_image for cap in own).items():
        count = f"{images:,} images" if images > 1 else "1 image"
        log.warning(f"{count} reached the cap of {cap}. Raise it, or people are missed.")
