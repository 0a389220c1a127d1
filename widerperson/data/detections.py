"""A detector's output in memory: columns with a row for each box."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from widerperson.data import limits
from widerperson.data.boxes import (
    Floats,
    ImageId,
    Ints,
    Notes,
    Place,
    Size,
    as_table,
    check_boxes,
    check_count,
    group_rows,
    index_of_tables,
    refuse_rows,
)
from widerperson.errors import InputError


@dataclass(frozen=True, eq=False)
class Detections:
    """A detector's people. `image_ids` includes the images in which it found none."""

    image_ids: tuple[ImageId, ...]
    image_index: Ints  # (boxes,), into `image_ids`
    boxes_xyxy: Floats  # (boxes, 4)
    scores: Floats  # (boxes,)
    source: str = "detections"  # for messages
    sizes_wh: Mapping[ImageId, Size] = field(default_factory=dict)  # where the file states them
    notes: Notes = field(default_factory=dict)
    threshold: float | None = None  # the lowest score that `detect` drew

    @classmethod
    def from_images(
        cls, found: Mapping[ImageId, ArrayLike], source: str = "detections"
    ) -> "Detections":
        """Make detections from each image's rows of `x1 y1 x2 y2 score`, which may be none.

        >>> Detections.from_images({"a.jpg": [[0, 0, 20, 50, 0.9]], "b.jpg": []}).scores
        array([0.9])
        """
        tables = [
            as_table(rows, "x1 y1 x2 y2 score", f"{source}, image {name}")
            for name, rows in found.items()
        ]
        table = np.concatenate([np.empty((0, 5)), *tables])
        return cls.from_table(tuple(found), index_of_tables(tables), table, source)

    @classmethod
    def from_table(
        cls, image_ids: tuple[ImageId, ...], image_index: Ints, table: Floats, source: str
    ) -> "Detections":
        """From rows of `x1 y1 x2 y2 score` for all images, which are checked."""
        check_total(len(table), source)
        found = cls(image_ids, image_index, table[:, :4], table[:, 4], source)
        if len(counts := np.bincount(image_index)):
            place = f"{source}, image {image_ids[counts.argmax()]}"
            check_count(int(counts.max()), limits.MAX_DETECTIONS_PER_IMAGE, place)
        check_detections(table, lambda row: f"{source}, {found.place_of(row)}")
        return found

    def place_of(self, row: int) -> str:
        """Such as `image 000041, row 3`, which counts that image's detections from 1."""
        at = self.image_index[row]
        earlier = np.count_nonzero(self.image_index[:row] == at)
        return f"image {self.image_ids[at]}, row {earlier + 1}"

    def placed(self, image_ids: Sequence[ImageId], positions: Sequence[int]) -> "Detections":
        """Among other `image_ids`, given the position in them of each of its own."""
        new_id = {old: image_ids[at] for old, at in zip(self.image_ids, positions, strict=True)}
        return replace(
            self,
            image_ids=tuple(image_ids),
            image_index=self.index_into(positions),
            sizes_wh={new_id[old]: size for old, size in self.sizes_wh.items()},
        )

    def index_into(self, positions: Sequence[int]) -> Ints:
        """`image_index` for another list of images, given each of `image_ids`' position in it."""
        return np.array(positions, dtype=np.int64)[self.image_index]

    def by_image(self) -> dict[ImageId, Floats]:
        """The inverse of `from_images`."""
        table = np.column_stack([self.boxes_xyxy, self.scores])
        groups = group_rows(self.image_index, len(self.image_ids))
        return {name: table[rows] for name, rows in zip(self.image_ids, groups, strict=True)}


def check_total(detections: int, source: object) -> None:
    if detections > limits.MAX_DETECTIONS:
        raise InputError(
            f"{source}: has over {limits.MAX_DETECTIONS:,} detections, which is the limit. Leave "
            "out those with the lowest scores."
        )


def check_detections(table: Floats, place_of: Place) -> None:
    """`check_boxes`, for rows of `x1 y1 x2 y2 score`."""
    check_boxes(table[:, :4], place_of)
    absurd = f"the score {{}} is NaN, infinite or past {limits.MAX_SCORE:g}"
    refuse_rows(~(np.abs(table[:, 4]) <= limits.MAX_SCORE), place_of, absurd, table[:, 4])
