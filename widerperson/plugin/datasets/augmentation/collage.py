"""Training images of one size, filled with crops in which people have every height."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS

from widerperson.data import Annotations, Ints, areas_px2
from widerperson.plugin.datasets.augmentation.photo import (
    TrainingImage,
    clipped,
    is_out_of_view,
    random_generator,
)
from widerperson.plugin.datasets.transforms import PedestrianTransform

_EARLIER_PHOTOS, _EARLIER_BYTES = 40, 2**28  # the most that are kept to fill gaps with
_NARROWEST_GAP_PX = 48
_GREY = 114
_MAX_ZOOM = 2  # past this a person is only a blur
_MIN_SHARE_IN_CROP = dict(whole=0.5, visible=0.25)  # by kind of box: who is cut to less is ignored


@TRANSFORMS.register_module()
class RandomCollage(PedestrianTransform):
    """Zoom to one of the photo's people, crop round them, and fill any gap with earlier photos.

    It takes the place of resizing, so no time is spent on padding. A person who is cut by a
    neighbouring crop keeps their whole box, as behind a wall. Boxes are clipped to the collage,
    unless the dataset has `whole_boxes`. Where its boxes hold only what is visible, they are
    clipped to their crop.

    Args:
        size: the width and height of the result.
        person_px: the lowest, most common and greatest height to which that person is zoomed.
        stretch: the range of the factor by which a crop is widened. People seen from above
            are wider for their height.
    """

    adds_ignore_regions = keeps_whole_boxes = True
    _has_visible = False  # the dataset gives visible boxes

    def __init__(
        self,
        size: Sequence[int],
        person_px: Sequence[float] = (32, 96, 720),
        stretch: Sequence[float] = (0.85, 1.3),
    ) -> None:
        self.size_wh, self.person_px, self.stretch = np.array(size), person_px, stretch
        self._earlier: deque[TrainingImage] = deque(maxlen=_EARLIER_PHOTOS)

    def fit(self, truth: Annotations, are_photos: bool) -> None:
        self._has_visible = truth.visible_xyxy is not None

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        photo, whole_boxes = TrainingImage.of(results, self), results.get("whole_boxes", False)
        if not whole_boxes:
            photo = replace(photo, boxes_xyxy=clipped(photo.boxes_xyxy, photo.size_wh))
        self._earlier.append(photo)
        while (
            sum(each.pixels.nbytes for each in self._earlier) > _EARLIER_BYTES + photo.pixels.nbytes
        ):
            self._earlier.popleft()

        pixels = np.full((*self.size_wh[::-1], 3), _GREY, photo.pixels.dtype)
        boxes, labels, is_ignored, visible = [], [], [], []
        for corner, crop in self._crops(photo, np.zeros(2, int), self.size_wh, random_generator()):
            (x, y), (width, height) = corner, crop.size_wh
            pixels[y : y + height, x : x + width] = crop.pixels
            boxes.append(crop.boxes_xyxy + np.tile(corner, 2))
            labels.append(crop.labels)
            is_ignored.append(crop.is_ignored)
            visible.append(crop.visible_xyxy + np.tile(corner, 2))
        joined = (
            np.concatenate(boxes) if whole_boxes else clipped(np.concatenate(boxes), self.size_wh)
        )
        others = np.concatenate(labels), np.concatenate(is_ignored), np.concatenate(visible)
        return TrainingImage(pixels, joined, *others).into(results)

    def _crops(
        self, photo: TrainingImage, corner: Ints, gap_wh: Ints, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, TrainingImage]]:
        """One crop in the gap's corner, and then those that fill what is left beside and below."""
        crop = self._random_crop(photo, gap_wh, rng)
        yield corner, crop
        width, height = crop.size_wh
        beside = (corner + np.array([width, 0]), np.array([gap_wh[0] - width, height]))
        below = (corner + np.array([0, height]), np.array([gap_wh[0], gap_wh[1] - height]))
        for next_corner, next_gap in (beside, below):
            if next_gap.min() >= _NARROWEST_GAP_PX:
                filler = self._earlier[rng.integers(len(self._earlier))]
                yield from self._crops(filler, next_corner, next_gap, rng)

    def _random_crop(
        self, photo: TrainingImage, gap_wh: Ints, rng: np.random.Generator
    ) -> TrainingImage:
        height_px = min(np.exp(rng.triangular(*np.log(self.person_px))), 1.2 * gap_wh[1])
        people = photo.boxes_xyxy[~photo.is_ignored & (areas_px2(photo.boxes_xyxy) > 0)]
        if len(people):
            person = rng.choice(people)
            centre, zoom = (person[:2] + person[2:]) / 2, height_px / (person[3] - person[1])
        else:
            centre, zoom = rng.uniform(0, photo.size_wh), height_px / self.person_px[1]
        zoom_xy = min(zoom, _MAX_ZOOM) * np.array([np.exp(rng.uniform(*np.log(self.stretch))), 1])
        window_wh = np.minimum(photo.size_wh, np.ceil(gap_wh / zoom_xy)).astype(int)
        corner = (centre - rng.uniform(0.15, 0.85, 2) * window_wh).clip(
            0, photo.size_wh - window_wh
        )
        size_wh = (window_wh * zoom_xy).round().clip(1, gap_wh).astype(int)
        return resized_window(photo, corner.astype(int), window_wh, size_wh, self._has_visible)


def resized_window(
    photo: TrainingImage, corner: Ints, window_wh: Ints, size_wh: Ints, by_visible: bool = False
) -> TrainingImage:
    """A part of the photo at a new size. Of its boxes, only people's whole ones may leave it.

    With `by_visible`, whoever has their visible part cut away is ignored.
    """
    (x, y), (width, height) = corner, window_wh
    smoothing = cv2.INTER_AREA if size_wh[1] < 0.6 * height else cv2.INTER_LINEAR
    window = photo.pixels[y : y + height, x : x + width]
    pixels = cv2.resize(window, size_wh.tolist(), interpolation=smoothing)
    both = np.stack([photo.boxes_xyxy, photo.visible_xyxy])
    boxes, visible = (both - np.tile(corner, 2)) * np.tile(size_wh / window_wh, 2)
    inside = clipped(boxes, size_wh)
    is_cut = areas_px2(inside) < _MIN_SHARE_IN_CROP[photo.box_kind] * areas_px2(boxes)
    is_clipped = photo.is_ignored | (photo.box_kind == "visible")
    boxes, kept = np.where(is_clipped[:, None], inside, boxes), areas_px2(inside) > 0
    is_cut |= by_visible & is_out_of_view(visible, clipped(visible, size_wh))
    is_ignored, visible = photo.is_ignored | is_cut, clipped(visible, size_wh)
    return TrainingImage(pixels, boxes[kept], photo.labels[kept], is_ignored[kept], visible[kept])
