"""Steps of the data pipeline."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import get_box_tensor

from widerperson.data import Annotations
from widerperson.data.images import Levels, read_rgb
from widerperson.plugin.upstream.registries import nested_dicts


class PedestrianTransform(BaseTransform):
    """A step that tells `PedestrianDataset` what it needs and does. Other steps work too."""

    loads_mosaics = False  # the dataset must find each image's RAW frame
    adds_ignore_regions = False
    keeps_whole_boxes = False  # it does not clip boxes to the image
    min_height_px: float = 0  # it ignores the people who are smaller
    pixel_levels: Levels | None = None  # of the pipeline's loader, which the dataset sets for `fit`

    def fit(self, truth: Annotations, are_photos: bool) -> None:
        """Look at the whole split, once, before any image is transformed."""


def loads_mosaics(settings: object) -> bool:
    """Whether any step that is named in this part of a config reads RAW frames."""
    names = (str(part.get("type")).rpartition(".")[2] for part in nested_dicts(settings))
    return any(getattr(TRANSFORMS.module_dict.get(name), "loads_mosaics", False) for name in names)


@TRANSFORMS.register_module()
class LoadUprightImage(BaseTransform):
    """`LoadImageFromFile` through our one image reader. Gives BGR, as mmdet's transforms expect.

    `levels` are black and white, for images of more than 8 bits.
    """

    def __init__(self, levels: Levels | None = None) -> None:
        self.levels = levels

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rgb = read_rgb(Path(results["img_path"]), self.levels, is_writable=False)
        image = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        return results | dict(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])


@TRANSFORMS.register_module()
class IgnoreTinyPeople(PedestrianTransform):
    """Turn people under `min_height_px` into ignore regions. It goes after the resizing.

    mmdet's `FilterAnnotations` deletes them, and they are then learnt as background. Tiny people
    stay targets for a dataset with `ignore_regions=False`. A box with no area never does: its
    regression target would be infinite.
    """

    def __init__(self, min_height_px: float = 20) -> None:
        self.min_height_px = min_height_px

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        boxes = np.asarray(get_box_tensor(results["gt_bboxes"])).reshape(-1, 4)
        # Rounded, or a person of exactly 20 px would pass or fail by their place in the image.
        widths, heights = np.round(boxes[:, 2:] - boxes[:, :2], 3).T
        ignored = results["gt_ignore_flags"] | (widths <= 0) | (heights <= 0)
        if results.get("ignore_regions", True):
            ignored |= heights < self.min_height_px
        return results | dict(gt_ignore_flags=ignored)
