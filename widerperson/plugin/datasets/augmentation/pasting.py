"""Crowds made by pasting people from earlier photos."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS

from widerperson.data import Bools, Floats
from widerperson.evaluation.overlap import covered_fraction, iou
from widerperson.plugin.datasets.augmentation.cutouts import Cutout, Mask, cut_out, usual_silhouette
from widerperson.plugin.datasets.augmentation.photo import (
    TrainingImage,
    clipped,
    is_out_of_view,
    random_generator,
)
from widerperson.plugin.datasets.transforms import PedestrianTransform

Range = tuple[int, int]

_KEPT_CUTOUTS = 600
_MIN_CUTOUT_PX = 64
_MIN_VISIBLE = 0.25  # whoever is covered to less is ignored
_MAX_IOU = 0.6


@TRANSFORMS.register_module()
class PasteCrowds(PedestrianTransform):
    """Paste groups of people who stand behind each other. It goes after `LoadAnnotations`.

    They are cut from the photos that came before, where they stood alone, and get the heights of
    this photo's people. Each has a whole box, and a visible one round the pixels that show. Whoever
    ends up less than a quarter visible, pasted or not, becomes an ignore region.

    A dataset of visible boxes gets none, as what is cut from it may be only a part of a person.

    Args:
        prob: the share of photos that get any.
        groups: the least and the most groups in such a photo.
        people: the least and the most people in a group.
    """

    adds_ignore_regions = True

    def __init__(self, prob: float = 0.7, groups: Range = (1, 4), people: Range = (2, 7)) -> None:
        self.prob, self.groups, self.people = prob, groups, people
        self._cutouts: deque[Cutout] = deque(maxlen=_KEPT_CUTOUTS)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if results.get("box_kind") == "visible":
            return results
        photo, label = TrainingImage.of(results, self), results.get("person_label", 0)
        rng = random_generator()
        rows = np.flatnonzero(~photo.is_ignored & (photo.labels == label))
        if self._cutouts and rng.random() < self.prob:
            results = pasted(photo, self._arrange(photo, photo.boxes_xyxy[rows], rng), label).into(
                results
            )
        if alone := [row for row in rows if _stands_alone(photo.boxes_xyxy[row], photo)]:
            self._cutouts.append(_cutout(photo, rng.choice(alone)))
        return results

    def _arrange(
        self, photo: TrainingImage, people: Floats, rng: np.random.Generator
    ) -> list[tuple[Cutout, Floats]]:
        placed: list[tuple[Cutout, Floats]] = []
        taken = photo.boxes_xyxy
        slope = rng.uniform(0.1, 0.6)  # from a view at eye level to one from above
        for _ in range(rng.integers(*self.groups, endpoint=True)):
            group = [_first_of_group(photo, people, rng)]
            for _ in range(rng.integers(*self.people, endpoint=True)):
                cutout = self._cutouts[rng.integers(len(self._cutouts))]
                if rng.random() < 0.5:
                    cutout = cutout.mirrored()
                box = _beside(group[rng.integers(len(group))], cutout, slope, rng)
                if _has_room(box, photo, taken):
                    group.append(box)
                    placed.append((cutout, box))
                    taken = np.vstack([taken, box])
        return placed


def _cutout(photo: TrainingImage, row: int) -> Cutout:
    box = photo.boxes_xyxy[row].round().astype(int)
    cutout = cut_out(photo.pixels, box)
    shares = (photo.visible_xyxy[row] - np.tile(box[:2], 2)) / np.tile(box[2:] - box[:2], 2)
    return cutout if np.isnan(shares).any() else replace(cutout, visible=tuple(shares))


def _stands_alone(box: Floats, photo: TrainingImage) -> bool:
    """Whether the person is upright, large enough, clear of the border and of every other box."""
    width, height = box[2:] - box[:2]
    is_within = (box[:2] >= 1).all() and (box[2:] <= photo.size_wh - 1).all()
    is_upright = height >= _MIN_CUTOUT_PX and 0.2 < width / height < 0.6
    return bool(
        is_within and is_upright and covered_fraction(box[None], photo.boxes_xyxy).sum() < 1.1
    )


def _first_of_group(photo: TrainingImage, people: Floats, rng: np.random.Generator) -> Floats:
    """The box that a group gathers round: a real person's, or one like it somewhere else."""
    height = min(photo.size_wh) * rng.uniform(0.15, 0.4)
    box = rng.choice(people) if len(people) else np.array([0, 0, 0.4 * height, height])
    if len(people) and rng.random() < 0.5:
        return box
    size = (box[2:] - box[:2]) * rng.uniform(0.6, 1.1)
    corner = rng.random(2) * (photo.size_wh - size)
    return np.concatenate([corner, corner + size])


def _beside(neighbour: Floats, cutout: Cutout, slope: float, rng: np.random.Generator) -> Floats:
    """A box of whole pixels for the cutout. Whoever stands nearer is lower and larger."""
    own_height, nearer = neighbour[3] - neighbour[1], rng.uniform(-1, 1)
    height = max(2, own_height * np.exp(0.1 * nearer + rng.normal(0, 0.06)))
    width = max(2, height * cutout.pixels.shape[1] / cutout.pixels.shape[0])
    x = (neighbour[0] + neighbour[2]) / 2 + rng.uniform(-0.45, 0.45) * own_height
    feet = neighbour[3] + slope * nearer * own_height
    return np.array([x - width / 2, feet - height, x + width / 2, feet]).round()


def _has_room(box: Floats, photo: TrainingImage, taken: Floats) -> bool:
    """Within the photo, on nobody else's spot, and not over a real person who stands nearer."""
    if (box != clipped(box, photo.size_wh)).any():
        return False
    is_nearer = photo.boxes_xyxy[:, 3] > box[3]
    hides_nearer = is_nearer & (covered_fraction(box[None], photo.boxes_xyxy)[0] > 0.25)
    return not (hides_nearer.any() or (iou(box[None], taken) > _MAX_IOU).any())


def pasted(
    photo: TrainingImage, placed: Sequence[tuple[Cutout, Floats]], label: int
) -> TrainingImage:
    """The photo with each cutout in its box, those whose feet are lower in front."""
    pixels = photo.pixels.copy()
    covered = np.zeros(pixels.shape[:2], np.float32)
    boxes, is_hidden, visible = [], [], []
    for cutout, box in sorted(placed, key=lambda each: -each[1][3]):  # from the front to the back
        left, top, right, bottom = box.astype(int).tolist()
        size, window = (right - left, bottom - top), np.s_[top:bottom, left:right]
        mask = cv2.resize(cutout.mask, size)
        shown = mask * (1 - covered[window])
        person = cv2.resize(cutout.pixels, size, interpolation=cv2.INTER_AREA)
        change = shown[..., None] * (person.astype(np.float32) - photo.pixels[window])
        pixels[window] = _as_type(pixels[window] + change, pixels.dtype)
        covered[window] += shown
        boxes.append(box)
        own = _around(shown > 0.5, np.tile(size, 2) * cutout.visible)
        visible.append(own + np.tile(box[:2], 2))
        is_hidden.append(shown.sum() < _MIN_VISIBLE * mask.sum())
    shares = np.array([_visible_share(box, covered) for box in photo.boxes_xyxy])
    is_bare = covered < 0.5
    still = np.reshape([_around(is_bare, box) for box in photo.visible_xyxy], (-1, 4))
    was_hidden = (shares < _MIN_VISIBLE) | is_out_of_view(photo.visible_xyxy, still)
    return TrainingImage(
        pixels,
        np.vstack([photo.boxes_xyxy, *boxes]),
        np.concatenate([photo.labels, np.full(len(boxes), label)]),
        np.concatenate([photo.is_ignored | was_hidden, np.array(is_hidden, bool)]),
        np.reshape([*still, *visible], (-1, 4)),
    )


def _around(is_shown: Bools, box: Floats) -> Floats:
    """`box`, shrunk to the pixels in it that show. It has no area if none does; NaN stays NaN."""
    if np.isnan(box).any():
        return box
    left, top, right, bottom = box.clip(min=0).round().astype(int).tolist()
    if (window := is_shown[top:bottom, left:right]).all():
        return box
    x, y, width, height = cv2.boundingRect(window.astype(np.uint8))
    return np.array([left + x, top + y, left + x + width, top + y + height], float)


def _as_type(values: Floats, dtype: np.dtype[Any]) -> Floats:
    return values.round().clip(0, 255) if dtype == np.uint8 else values


def _visible_share(box: Floats, covered: Mask) -> float:
    left, top, right, bottom = box.clip(min=0).round().astype(int).tolist()
    over = covered[top:bottom, left:right]
    return 1 - over[usual_silhouette(*over.shape[::-1])].mean() if over.any() else 1
