"""Ignore regions in the detectors of transformers, which make a criterion anew for each batch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.hooks import RemovableHandle

from widerperson.errors import TrainingError
from widerperson.plugin.models.overlaps import in_ignore_region

_NEVER = -30.0  # a logit with no loss as a negative. LW-DETR takes the log of its sigmoid.


def only_people_learnt(label: int, labels: int, regions: Tensor, frame: Tensor) -> RemovableHandle:
    """A context in which a criterion leaves out other labels, and negatives in an ignore region.

    Every criterion takes each term, of each layer and of the denoising queries, from `get_loss`,
    which is given the matches. So the rule changes no match, and no positive.

    Args:
        label: that of people, among the model's number of `labels`.
        regions: (images, m, 4), in pixels.
        frame: turns the model's boxes into pixels.
    """

    def get_loss(
        stock: Callable[..., Any],
        term: str,
        outputs: dict[str, Any],
        targets: object,
        matches: Sequence[tuple[Tensor, Tensor]],
        count: float,
    ) -> Any:
        is_left_out = in_ignore_region(bbox_cxcywh_to_xyxy(outputs["pred_boxes"]) * frame, regions)
        for own, (positives, _) in zip(is_left_out, matches, strict=True):
            own[positives] = False
        columns = torch.arange(outputs["logits"].shape[-1], device=frame.device)
        is_label, outputs = columns < labels, dict(outputs)
        if not is_label.all():
            outputs["logits"] = _person_or_background(outputs["logits"], label)
        for key in ("logits", "teacher_logits"):  # by which D-FINE weighs what it distils
            if outputs.get(key) is not None:
                is_spared = (is_left_out[..., None] | (columns != label)) & is_label
                outputs[key] = outputs[key].masked_fill(is_spared, _NEVER)
        return stock(term, outputs, targets, matches, count)

    def give_rule(module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if stock := getattr(module, "get_loss", None):
            if not inputs[0]["pred_boxes"].isfinite().all():  # on which its matcher would crash
                raise TrainingError("Training diverged: the boxes are not finite. Lower the rate.")
            vars(module)["get_loss"] = partial(get_loss, stock)

    return register_module_forward_pre_hook(give_rule)


def _person_or_background(logits: Tensor, label: int) -> Tensor:
    """A softmax's logits with all other labels added to the last, background, which is then 0.

    The score of people stays as it is, and the model need not forget that a car is a car.
    """
    others = torch.cat([logits[..., :label], logits[..., label + 1 :]], dim=-1).logsumexp(-1)
    merged = torch.full_like(logits, _NEVER)
    merged[..., label], merged[..., -1] = logits[..., label] - others, 0
    return merged
