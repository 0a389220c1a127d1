"""A training image with its boxes, taken out of mmdet's `results` and put back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from mmdet.structures.bbox import BaseBoxes, get_box_tensor
from numpy.typing import NDArray

from widerperson.data import Bools, Floats, Ints, areas_px2
from widerperson.errors import InputError
from widerperson.plugin.datasets.visible_boxes import PersonBoxes, visible_of

Pixels = NDArray[Any]  # (height, width, channels)


def random_generator() -> np.random.Generator:
    """Drawn from NumPy's global generator, which mmengine seeds in each worker."""
    return np.random.default_rng(np.random.randint(2**31))


@dataclass(frozen=True)
class TrainingImage:
    pixels: Pixels
    boxes_xyxy: Floats
    labels: Ints
    is_ignored: Bools
    visible_xyxy: Floats  # NaN where unknown
    box_kind: str = "whole"  # or `visible`, as its dataset says of `boxes_xyxy`

    @classmethod
    def of(cls, results: dict[str, Any], step: object) -> "TrainingImage":
        if "gt_bboxes" not in results or "gt_masks" in results:
            raise InputError(
                f"{type(step).__name__} goes after LoadAnnotations, and moves boxes but no masks."
            )
        boxes = np.asarray(get_box_tensor(results["gt_bboxes"]), dtype=np.float64).reshape(-1, 4)
        visible = visible_of(results["gt_bboxes"]).double().numpy().reshape(-1, 4)
        labels, is_ignored = results["gt_bboxes_labels"], results["gt_ignore_flags"]
        kind = results.get("box_kind", "whole")
        return cls(results["img"], boxes, labels, is_ignored, visible, kind)

    @property
    def size_wh(self) -> Ints:
        return np.array(self.pixels.shape[1::-1])

    def into(self, results: dict[str, Any]) -> dict[str, Any]:
        boxes: Any = self.boxes_xyxy.astype(np.float32)
        if isinstance(results["gt_bboxes"], BaseBoxes):
            boxes = PersonBoxes(boxes).set_visible(self.visible_xyxy)
        return results | dict(
            img=self.pixels,
            img_shape=self.pixels.shape[:2],
            gt_bboxes=boxes,
            gt_bboxes_labels=self.labels,
            gt_ignore_flags=self.is_ignored,
        )


def clipped(boxes_xyxy: Floats, size_wh: Ints) -> Floats:
    return boxes_xyxy.clip(0, np.tile(size_wh, 2))


def is_out_of_view(before_xyxy: Floats, after_xyxy: Floats) -> Bools:
    """Which visible boxes have lost nearly all their area. An unknown one has not."""
    return areas_px2(after_xyxy) < 0.1 * areas_px2(before_xyxy)
