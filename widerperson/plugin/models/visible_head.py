"""A crowd head that also predicts the box round each person's visible part."""

from dataclasses import replace
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from torch import Tensor

from widerperson.data.annotations import checked_box_kind
from widerperson.errors import InputError
from widerperson.plugin.models import overlaps, selection
from widerperson.plugin.models.crowd_head import FIRST_REACH, CrowdHead, predictor
from widerperson.plugin.models.crowd_matching import Matches

# On the whole box, where a dataset has none. With no pull it grows freely in photos of that kind.
_PULL_OF_VISIBLE = 0.25


@MODELS.register_module()
class VisibleCrowdHead(CrowdHead):
    """Its boxes have eight columns: the whole person, and then the visible part.

    NMS compares the visible parts, as in R2NMS (Huang et al., 2020). A dataset whose boxes hold
    only those teaches the second box, and the first so weakly that whole boxes prevail wherever
    there are any. If training shows only one kind of box, that one stands for both.

    `test_cfg.boxes` says which box is given, `whole` or `visible`. By default it is the kind that
    the image's dataset has, and else `whole`. `test_cfg.suppress_by` chooses the same for NMS.
    """

    knows_visible: Tensor
    knows_whole: Tensor

    def __init__(self, in_channels: int, loss_visible: Any = None, **settings: Any) -> None:
        super().__init__(in_channels, **settings)
        self.crowd_visible = predictor(in_channels, [0.0] * 4)
        self.loss_visible = MODELS.build(loss_visible or dict(type="CrowdGIoULoss"))
        self.register_buffer("knows_visible", torch.tensor(False))
        self.register_buffer("knows_whole", torch.tensor(False))
        for key in ("boxes", "suppress_by"):
            checked_box_kind(self.test_cfg.get(key), f"model.test_cfg.{key}")

    def box_outputs(self, features: Tensor) -> Tensor:
        return torch.cat([self.crowd_reg(features), self.crowd_visible(features)], dim=1)

    def decode(self, outputs: Tensor, cells: Tensor) -> Tensor:
        """The visible box is a centre and a size, as the cell itself may be hidden."""
        unit = cells[:, 2:] * overlaps.uploaded(FIRST_REACH[:2], cells.device)
        centre = cells[:, :2] + outputs[..., 4:6] * unit
        reach = outputs[..., 6:].clamp(max=8).exp() * unit
        return torch.cat([super().decode(outputs, cells), centre - reach, centre + reach], dim=2)

    def match(self, logits: Tensor, boxes: Tensor, cells: Tensor, samples: SampleList) -> Matches:
        """Each image is matched by the kind of box that its dataset has."""
        kinds = [[[sample.get("box_kind") == "visible"]] for sample in samples]
        lacks_whole, (whole, visible) = overlaps.uploaded(kinds, boxes.device), boxes.split(4, 2)
        matches = super().match(logits, visible.where(lacks_whole, whole), cells, samples)
        self.knows_whole |= (matches.quality * ~lacks_whole[..., 0]).any()
        whole = whole.detach().lerp(whole, _PULL_OF_VISIBLE).where(lacks_whole, whole)
        boxes = torch.cat([whole, visible], dim=2)
        return replace(matches, boxes=boxes, wanted=matches.targets("bboxes"))

    def people(self, sample: DetDataSample) -> Tensor:
        if "box_kind" not in sample:
            raise InputError(
                "VisibleCrowdHead is given no visible boxes. It needs a PedestrianDataset whose "
                "own pipeline ends in PackDetInputs, so take CachedMosaic in place of Mosaic."
            )
        people = sample.gt_instances
        return people.visible_bboxes if sample.box_kind == "visible" else people.bboxes

    def losses(self, matches: Matches) -> dict[str, Tensor]:
        wanted = matches.targets("visible_bboxes")
        weights = matches.quality * (matches.targets("has_visible") & (overlaps.areas(wanted) > 0))
        self.knows_visible |= weights.any()
        loss = matches.mean(self.loss_visible, matches.boxes[..., 4:], wanted, weights)
        return super().losses(matches) | dict(loss_visible=loss)

    def select(self, logits: Tensor, boxes: Tensor, size_wh: Tensor) -> tuple[Tensor, Tensor]:
        whole, visible = boxes[:, :4], boxes[:, 4:]
        visible = selection.clipped(torch.where(self.knows_visible, visible, whole), size_wh)
        whole = torch.where(self.knows_whole | ~self.knows_visible, whole, visible)
        return super().select(logits, torch.cat([whole, visible], dim=1), size_wh)

    def compared_in_nms(self, boxes: Tensor) -> Tensor:
        return _of_kind(boxes, self.test_cfg.get("suppress_by") or "visible")

    def described(self, boxes: Tensor, box_kind: str | None) -> dict[str, Tensor]:
        given = _of_kind(boxes, self.test_cfg.get("boxes") or box_kind)
        return dict(bboxes=given, visible_bboxes=boxes[:, 4:])


def _of_kind(boxes: Tensor, kind: str | None) -> Tensor:
    return boxes[:, 4:] if kind == "visible" else boxes[:, :4]
