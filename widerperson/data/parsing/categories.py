"""Collecting a file's detections, and deciding which of their categories is people."""

from array import array
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widerperson.data import agreement, names
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import Floats, ImageId, Ints
from widerperson.data.detections import Detections, check_total
from widerperson.data.formats.registry import format_named
from widerperson.errors import InputError, some_of


class Candidates:
    """Detections of every category, in columns, which take less room than the file's text."""

    def __init__(self, path: Path) -> None:
        self.images: dict[Any, int] = {}  # each one's position, by whatever the file calls it
        self._path = path
        self._rows, self._image_index, self._categories = array("d"), array("q"), array("q")

    def positions(self, image_names: Sequence[Hashable]) -> list[int]:
        """Each one's in `images`, to which it is added if it is new."""
        for name in dict.fromkeys(image_names):
            self.images.setdefault(name, len(self.images))
        return list(map(self.images.__getitem__, image_names))

    def add(self, images: ArrayLike, categories: Ints, boxes_xyxy: Floats, scores: Floats) -> None:
        """`images` are `positions`: one for each box, or one for them all."""
        self._rows.frombytes(np.column_stack([boxes_xyxy, scores]).tobytes())
        self._image_index.frombytes(np.full(len(scores), images, dtype=np.int64).tobytes())
        self._categories.frombytes(categories.tobytes())
        check_total(len(self._categories), self._path)

    def people(
        self, image_ids: Sequence[ImageId], truth: Annotations | None, category_id: int | None
    ) -> Detections:
        """`image_ids` has the id of each of `images`. Other categories are counted and left out."""
        position = {name: at for at, name in enumerate(dict.fromkeys(image_ids))}
        merged = np.array([position[name] for name in image_ids], dtype=np.int64)
        found = Detections.from_table(
            tuple(position),
            merged[np.asarray(self._image_index)],
            np.asarray(self._rows).reshape(-1, 5),
            str(self._path),
        )
        categories = np.asarray(self._categories)
        if not len(categories):
            return found
        person = _person_category(found, categories, truth, category_id)
        if (keep := categories == person).all():
            return found
        notes = {f"left out {{}} detections that are not category {person}.": int(np.sum(~keep))}
        columns = ("image_index", "boxes_xyxy", "scores")
        return replace(found, notes=notes, **{name: getattr(found, name)[keep] for name in columns})


def _person_category(
    found: Detections, categories: Ints, truth: Annotations | None, wanted: int | None
) -> int:
    present: list[int] = np.unique(categories).tolist()
    if wanted in present:
        return wanted
    is_numbered_alike = truth and format_named(truth.format).has_category_ids
    if wanted is not None:
        problem = f"has no category {wanted}"
    elif truth and is_numbered_alike and truth.class_names.keys() >= {*present}:
        if not (sign := _sign_of_other_numbers(found, categories, present, truth)):
            return truth.person_class
        problem = f"people are category {truth.person_class} in {truth.source}, but {sign}"
    elif len(present) > 1:
        problem = "has several categories"
    else:
        return present[0]
    raise InputError(
        f"{found.source}: {problem}. Say which of its categories ({some_of(present, shown=10)}) "
        "is people with --category-id."
    )


def _sign_of_other_numbers(
    found: Detections, categories: Ints, present: list[int], truth: Annotations
) -> str | None:
    """YOLO counts its classes from 0, whatever the annotations do.

    Each person votes for the category of the best detection on them. If nobody is found, a
    detected category that the truth never uses is the only sign.
    """
    if truth.person_class not in present:
        return "no detection has that"
    if len(present) == 1:
        return None
    image_index = found.index_into(names.locate(found.image_ids, truth, found.source))
    votes: Counter[int] = Counter()
    for rows, people in agreement.sample(truth, image_index, found.scores):
        on = agreement.lies_on(found.boxes_xyxy[rows], people)
        votes.update(categories[rows[on.argmax(axis=0)[on.any(axis=0)]]].tolist())
    if max(votes.values(), default=0) > votes[truth.person_class]:
        return f"the detections that lie on people are mostly category {votes.most_common()[0][0]}"
    used = truth.class_ids[truth.roles != Role.IGNORE]
    if not votes and len(used) and len(unused := np.setdiff1d(present, used)):
        return f"there are detections of category {unused[0]}, which is unused or ignored there"
    return None
