"""Carrying the box round each person's visible part through a pipeline, to the model.

mmdet's transforms move boxes only through the methods of their type, so one type serves them all.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from torch import Tensor


def _on_both_boxes(move: Callable[..., None]) -> Callable[..., None]:
    def move_both(self: "PersonBoxes", *args: Any, **settings: Any) -> None:
        visible = HorizontalBoxes(visible_of(self))
        is_empty = visible.areas <= 0
        move(self, *args, **settings)
        move(visible, *args, **settings)
        visible.tensor[is_empty, 2:] = visible.tensor[is_empty, :2]  # a turned line spans a box
        self.set_visible(visible.tensor)

    return move_both


class PersonBoxes(HorizontalBoxes):
    """mmdet's boxes, with the same `tensor` of (n, 4), and a visible box for each."""

    flip_ = _on_both_boxes(HorizontalBoxes.flip_)
    translate_ = _on_both_boxes(HorizontalBoxes.translate_)
    clip_ = _on_both_boxes(HorizontalBoxes.clip_)
    rotate_ = _on_both_boxes(HorizontalBoxes.rotate_)
    project_ = _on_both_boxes(HorizontalBoxes.project_)
    rescale_ = _on_both_boxes(HorizontalBoxes.rescale_)
    resize_ = _on_both_boxes(HorizontalBoxes.resize_)

    def set_visible(self, visible_xyxy: Any) -> "PersonBoxes":
        """A row of NaN is unknown. They hold for as long as only these methods change `tensor`."""
        self._visible = torch.as_tensor(visible_xyxy, dtype=self.dtype).reshape(self.shape)
        self._set_for = self.tensor.clone()
        return self

    def __getitem__(self, index: Any) -> "PersonBoxes":
        visible = HorizontalBoxes(visible_of(self))[index]
        return super().__getitem__(index).set_visible(visible.tensor)

    def __setitem__(self, index: Any, values: HorizontalBoxes) -> None:
        super().__setitem__(index, PersonBoxes(values.tensor))  # mmdet wants the very same type

    def __deepcopy__(self, memo: object) -> "PersonBoxes":
        return self.clone()

    def clone(self) -> "PersonBoxes":
        return PersonBoxes(self.tensor).set_visible(visible_of(self).clone())

    def convert_to(self, kind: Any) -> Any:
        return HorizontalBoxes(self.tensor).convert_to(kind)

    @classmethod
    def cat(cls, parts: Sequence[HorizontalBoxes], dim: int = 0) -> "PersonBoxes":
        visible = torch.cat([visible_of(each) for each in parts], dim)
        return cls(HorizontalBoxes.cat(parts, dim).tensor).set_visible(visible)


def visible_of(boxes: Any) -> Tensor:
    """The visible boxes of any `gt_bboxes`, (n, 4). A row is NaN where it is unknown.

    All are unknown once a transform has replaced the boxes, or has written to their `tensor`.
    """
    is_in_step = hasattr(boxes, "_set_for") and torch.equal(boxes.tensor, boxes._set_for)
    return boxes._visible if is_in_step else torch.full(boxes.shape, torch.nan)


def load_visible(results: dict[str, Any]) -> None:
    """Add those of the dataset's record to what `LoadAnnotations` has given."""
    if type(results.get("gt_bboxes")) is HorizontalBoxes:
        visible = [each.get("visible_bbox", [torch.nan] * 4) for each in results["instances"]]
        results["gt_bboxes"] = PersonBoxes(results["gt_bboxes"].tensor).set_visible(visible)


def unpack_visible(sample: DetDataSample) -> None:
    """Give the targets `visible_bboxes` and `has_visible`. An unknown one is a copy of the box."""
    people = sample.get("gt_instances", {})
    if isinstance(people.get("bboxes"), HorizontalBoxes):
        is_known = ~(visible := visible_of(people.bboxes)).isnan().any(dim=1)
        people.visible_bboxes = visible.where(is_known[:, None], people.bboxes.tensor)
        people.has_visible = is_known | (sample.box_kind == "visible")
