"""The one in-memory form of annotations and detections: columns with a row for each box.

Boxes are float64 `xyxy` in pixels of the upright original image, exactly as the file gives them.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widerperson.data import limits
from widerperson.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
ImageId = int | str
Size = tuple[int, int]  # width and height, in pixels
Format = Literal["widerperson", "coco", "citypersons", "caltech", "caltech-text", "crowdhuman"]


class Role(IntEnum):
    """What a box means to a pedestrian detector."""

    PERSON = 0  # to be found, if the subset at hand includes it
    IGNORE = 1  # neither rewarded nor punished
    BACKGROUND = 2  # another kind of object


@dataclass(frozen=True)
class Image:
    id: ImageId
    file_name: str  # as the annotations give it
    size_wh: tuple[int, int] | None = None  # None where the format does not state it
    folder: str = ""  # what lies between the dataset's folder and `file_name`; may be a .seq video
    tags: tuple[str, ...] = ()  # such as AODRaw's low_light
    origin: ImageId | None = None  # for a slice, the id of the frame that it was cut from
    video: ImageId | None = None  # for a frame, its video's id, where the annotations give one

    @property
    def path(self) -> PurePosixPath:
        """From the dataset's folder."""
        return PurePosixPath(self.folder, self.file_name)


@dataclass(frozen=True)
class TargetList:
    """The targets of one subset, where the dataset's authors list them."""

    is_target: Bools  # (boxes,)
    per_image: Ints  # (images,); also counts the listed rows that an annotation file lacks

    @property
    def count(self) -> int:
        return int(self.per_image.sum())


@dataclass(frozen=True, eq=False)
class Annotations:
    """One split of a dataset."""

    format: Format
    source: Path  # the file that lists the images; for Caltech, the folder of annotations
    split: str
    root: Path  # the dataset's folder, under which the images lie
    images: tuple[Image, ...]
    image_index: Ints  # (boxes,), into `images`
    boxes_xyxy: Floats  # (boxes, 4)
    class_ids: Ints  # (boxes,), the source's own
    roles: Ints  # (boxes,), values of Role
    visibility: Floats  # (boxes,), the visible fraction; 1 if not given, inf if a .vbb says whole
    class_names: Mapping[int, str]
    person_class: int
    labelled: bool = True  # False for a held-out test split
    target_lists: Mapping[str, TargetList] = field(default_factory=dict)  # by subset name
    track_ids: Ints | None = None  # (boxes,), the same for one person in all frames of a video
    is_crowd: Bools | None = None  # (boxes,), COCO's `iscrowd` or `ignore`, on whatever class
    lacks_visibility: bool = False  # the format has room for it, and the file gives none
    converted_from: Format | None = None  # for a COCO file that `convert` wrote

    def image_path(self, image: Image) -> Path:
        return self.root / image.path

    @property
    def original_format(self) -> Format:
        return self.converted_from or self.format

    @property
    def states_visibility(self) -> bool:
        return bool((self.visibility != 1).any())

    def is_ignored_in_any_class(self) -> Bools:
        """The ignore regions and the crowds: no target, even where every class is detected."""
        return self.roles == Role.IGNORE if self.is_crowd is None else self.is_crowd

    def of_rows(self, keep: Bools) -> "Annotations":
        """Only the boxes that `keep` marks. The lists of targets, which are by row, go."""
        columns = ("image_index", "boxes_xyxy", "class_ids", "roles", "visibility")
        given = {name: getattr(self, name) for name in (*columns, "track_ids", "is_crowd")}
        kept = {name: column[keep] for name, column in given.items() if column is not None}
        return replace(self, **kept, target_lists={})

    def of_images(self, keep: Bools) -> "Annotations":
        """Only the images that `keep` marks, with their boxes."""
        kept = self.of_rows(keep[self.image_index])
        images, positions = tuple(compress(self.images, keep)), np.cumsum(keep) - 1
        return replace(kept, images=images, image_index=positions[kept.image_index])

    def rows_by_image(self) -> list[Ints]:
        """Each image's rows, in file order."""
        return group_rows(self.image_index, len(self.images))

    def origin_index(self) -> Ints:
        """For each image, a number from 0 that it shares with the other slices of its frame."""
        keys = [(True, i.id) if i.origin is None else (False, i.origin) for i in self.images]
        numbers = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        return np.array([numbers[key] for key in keys], dtype=np.int64)

    def sha256(self) -> str:
        """A hash of all that scoring reads, so the same however the files were saved."""
        lists = sorted(self.target_lists.items())
        header = [[str(each.id) for each in self.images], [(name, t.count) for name, t in lists]]
        digest = hashlib.sha256(json.dumps(header).encode())
        order = np.argsort(self.image_index, kind="stable")
        columns = [self.image_index, self.boxes_xyxy, self.roles, self.visibility]
        for column in [*columns, *(targets.is_target for _, targets in lists)]:
            digest.update(np.asarray(column)[order].astype("<f8").tobytes())
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Detections:
    """A detector's people. `image_ids` includes the images in which it found none."""

    image_ids: tuple[ImageId, ...]
    image_index: Ints  # (boxes,), into `image_ids`
    boxes_xyxy: Floats  # (boxes, 4)
    scores: Floats  # (boxes,)
    source: str = "detections"  # for messages
    sizes_wh: Mapping[ImageId, Size] = field(default_factory=dict)  # where the file states them

    @classmethod
    def from_images(
        cls, found: Mapping[ImageId, ArrayLike], source: str = "detections"
    ) -> "Detections":
        """From each image's rows of `x1 y1 x2 y2 score`, shape (n, 5); n may be 0."""
        tables = [_as_table(rows, f"{source}, image {name}") for name, rows in found.items()]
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


def _as_table(rows: ArrayLike, place: str) -> Floats:
    try:
        table = np.asarray(rows, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: expected rows of x1 y1 x2 y2 score ({error}).") from None
    if table.size == 0:
        return np.empty((0, 5))
    if table.ndim != 2 or table.shape[1] != 5:
        raise InputError(f"{place}: expected rows of x1 y1 x2 y2 score, found shape {table.shape}.")
    return table


def index_of_tables(tables: Sequence[Floats]) -> Ints:
    """For the rows of `tables` joined end to end, the table that each came from."""
    return np.repeat(np.arange(len(tables)), np.array([len(t) for t in tables], dtype=np.int64))


def check_fullest_image(image_index: Ints, images: Sequence[Image], source: Path) -> None:
    counts = np.bincount(image_index, minlength=len(images))
    place = f"{source}, image {images[int(counts.argmax())].id}"
    check_count(int(counts.max()), limits.MAX_ANNOTATIONS_PER_IMAGE, place)


def group_rows(index: Ints, groups: int) -> list[Ints]:
    """For each value in `range(groups)`, the rows of `index` that hold it, ascending."""
    ends = np.cumsum(np.bincount(index, minlength=groups))
    return np.split(np.argsort(index, kind="stable"), ends)[:groups]


def check_count(boxes: int, limit: int, place: str) -> None:
    if boxes > limit:
        raise InputError(f"{place}: {boxes:,} boxes in one image; the limit is {limit:,}.")


def check_total(detections: int, source: object) -> None:
    if detections > limits.MAX_DETECTIONS:
        raise InputError(
            f"{source}: has over {limits.MAX_DETECTIONS:,} detections, which is the limit. Leave "
            "out those with the lowest scores."
        )


def check_boxes(boxes_xyxy: Floats, place_of: Callable[[int], str]) -> None:
    """Refuse NaN, absurd coordinates and swapped corners. A box of no width or height is fine."""
    is_near = np.abs(boxes_xyxy).max(initial=0) <= limits.MAX_COORDINATE_PX
    if is_near and (boxes_xyxy[:, 2:] >= boxes_xyxy[:, :2]).all():  # this runs for every file
        return
    for row in np.flatnonzero(~(np.abs(boxes_xyxy) <= limits.MAX_COORDINATE_PX).all(axis=1)):
        raise InputError(
            f"{place_of(int(row))}: the box {_spell(boxes_xyxy[row])} holds NaN, infinity or a "
            f"coordinate past {limits.MAX_COORDINATE_PX:,.0f}."
        )
    for row in np.flatnonzero((boxes_xyxy[:, 2:] < boxes_xyxy[:, :2]).any(axis=1)):
        raise InputError(
            f"{place_of(int(row))}: the corners of {_spell(boxes_xyxy[row])} are swapped. "
            "It looks like xywh; expected x1 y1 x2 y2."
        )


def boxes_xywh_to_xyxy(boxes_xywh: Floats, place_of: Callable[[int], str]) -> Floats:
    """Convert a file's boxes, refusing negative sizes and whatever `check_boxes` does."""
    for row in np.flatnonzero((boxes_xywh[:, 2:] < 0).any(axis=1)):
        raise InputError(
            f"{place_of(int(row))}: the box {_spell(boxes_xywh[row])} has a negative size. "
            "Expected x y width height."
        )
    with np.errstate(invalid="ignore"):
        boxes_xyxy = np.hstack([boxes_xywh[:, :2], boxes_xywh[:, :2] + boxes_xywh[:, 2:]])
    check_boxes(boxes_xyxy, place_of)
    return boxes_xyxy


def areas_px2(boxes_xyxy: Floats) -> Floats:
    return (boxes_xyxy[:, 2] - boxes_xyxy[:, 0]) * (boxes_xyxy[:, 3] - boxes_xyxy[:, 1])


def boxes_xyxy_to_xywh(boxes_xyxy: Floats) -> Floats:
    """Sizes are rounded to 1e-9 px, so that 50 does not come back as 49.99999999999999."""
    return np.hstack([boxes_xyxy[:, :2], np.round(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], 9)])


def visible_fraction(visible_xywh: Floats, whole_xywh: Floats) -> Floats:
    """The ratio of the two boxes' areas, row by row; 0 where the whole has no area."""
    visible, whole = visible_xywh[:, 2:].prod(axis=1), whole_xywh[:, 2:].prod(axis=1)
    return np.divide(visible, whole, out=np.zeros(len(whole)), where=whole > 0)


def check_detections(table: Floats, place_of: Callable[[int], str]) -> None:
    """`check_boxes`, for rows of `x1 y1 x2 y2 score`."""
    check_boxes(table[:, :4], place_of)
    if not (is_fine := np.abs(table[:, 4]) <= limits.MAX_SCORE).all():
        row = int(is_fine.argmin())
        raise InputError(
            f"{place_of(row)}: the score {table[row, 4]:g} is NaN, infinite or past "
            f"{limits.MAX_SCORE:g}."
        )


def _spell(numbers: Floats) -> str:
    return " ".join(f"{number:g}" for number in numbers)
