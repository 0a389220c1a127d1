"""Finding the training images that are copies of scored ones."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import numpy as np
import PIL.Image
from scipy.spatial import KDTree

from widerperson.data import Floats, Role
from widerperson.data.images import read_shrunk, seq, stated_size_wh
from widerperson.errors import InputError, some_of
from widerperson.plugin.datasets.split import Split

log = logging.getLogger(__name__)

# A copy that was resized or saved again has its people in the same places, to this share of the
# image's side, and a thumbnail that is nowhere further from the original's than these grey levels.
_PLACE_TOLERANCE, _THUMBNAIL_PX, _THUMBNAIL_TOLERANCE = 0.005, 32, 6


def copies_to_leave_out(training: Split, scored: Sequence[Split]) -> list[str] | None:
    """The ids of the training images that are copies of scored ones; None if all of them are.

    One file in both splits is an error.
    """
    found = (find(training, other) for other in scored for find in (_identical, _saved_again))
    copies = sorted({at for each in found for at in each})
    if len(copies) == len(training.files):
        return None
    if copies:
        log.warning(
            f"{training.truth.source}: {len(copies):,} of its images "
            f"({some_of([training.files[at].name for at in copies])}) are copies of validation "
            "images, and are left out of training."
        )
    return [str(training.truth.images[at].id) for at in copies]


def _identical(training: Split, scored: Split) -> Iterator[int]:
    """Only files whose samples agree are read whole."""
    alike = set(training.samples) & set(scored.samples) - {""}
    ours, theirs = (
        {at: split.files[at].resolve() for at, each in enumerate(split.samples) if each in alike}
        for split in (training, scored)
    )
    places = set(theirs.values())
    if shared := [training.files[at].name for at, place in ours.items() if place in places]:
        raise InputError(
            f"{scored.truth.source}: {len(shared):,} of its {len(scored.files):,} images "
            f"({some_of(shared)}) are also training images in {training.truth.source}, so a "
            "score on it would mean nothing. Take them out of one split, give --hold-out 0.2, or "
            "train with no score: --cfg-options val_dataloader=None val_cfg=None "
            "val_evaluator=None."
        )
    digests = set(map(_digest, places))
    return (at for at, place in ours.items() if _digest(place) in digests)


def _digest(path: Path) -> bytes:
    return sha256(seq.read_frame(path) if seq.is_frame(path) else path.read_bytes()).digest()


def _saved_again(training: Split, scored: Split) -> Iterator[int]:
    """Only images whose people stand alike are opened."""
    ours, theirs = _layouts(training), _layouts(scored)
    for count in ours.keys() & theirs.keys():
        tree, others = KDTree(list(theirs[count].values())), list(theirs[count])
        _, nearest = tree.query(
            list(ours[count].values()), p=np.inf, distance_upper_bound=_PLACE_TOLERANCE
        )
        for at, row in zip(ours[count], nearest, strict=True):
            if row < len(others) and _look_alike(training.files[at], scored.files[others[row]]):
                yield at


def _layouts(split: Split) -> dict[int, dict[int, Floats]]:
    """By the number of people and then by image: the sorted edges of their boxes, from 0 to 1."""
    truth, layouts = split.truth, defaultdict[int, dict[int, Floats]](dict)
    is_person = truth.roles == Role.PERSON
    for at, rows in enumerate(() if split.is_raw else truth.rows_by_image()):
        if len(people := truth.boxes_xyxy[rows[is_person[rows]]]):
            with suppress(InputError):
                size_wh = truth.images[at].size_wh or stated_size_wh(split.files[at])
                layouts[len(people)][at] = np.sort(people / (*size_wh, *size_wh), axis=0).ravel()
    return layouts


def _look_alike(*paths: Path) -> bool:
    size = (_THUMBNAIL_PX, _THUMBNAIL_PX)
    try:
        pictures = [read_shrunk(path, 8 * _THUMBNAIL_PX)[0].convert("L") for path in paths]
    except InputError:
        return False
    first, second = (
        np.array(each.resize(size, PIL.Image.Resampling.BILINEAR)) for each in pictures
    )
    return bool(np.abs(first.astype(int) - second).max() <= _THUMBNAIL_TOLERANCE)
