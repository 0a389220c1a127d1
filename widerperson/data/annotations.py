"""A dataset's split in memory: columns with a row for each box."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import compress
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import ArrayLike

from widerperson.data.boxes import (
    Bools,
    Floats,
    ImageId,
    Ints,
    Notes,
    as_table,
    check_boxes,
    group_rows,
    index_of_tables,
)
from widerperson.errors import InputError


class Role(IntEnum):
    """What a box means to a pedestrian detector."""

    PERSON = 0  # to be found, if the subset at hand includes it
    IGNORE = 1  # neither rewarded nor punished
    BACKGROUND = 2  # another kind of object


def checked_box_kind(kind: str | None, setting: str) -> str | None:
    if kind not in (None, "whole", "visible"):
        raise InputError(f"{setting} is {kind!r}; expected whole or visible.")
    return kind


@dataclass(frozen=True)
class Image:
    id: ImageId
    file_name: str  # as the annotations give it
    size_wh: tuple[int, int] | None = None  # None where the format does not state it
    folder: str = ""  # what lies between the dataset's folder and `file_name`; may be a .seq video
    tags: tuple[str, ...] = ()  # such as AODRaw's low_light
    origin: ImageId | None = None  # for a slice, the id of the frame that it was cut from
    video: ImageId | None = None  # for a frame, its video's id, where the annotations give one
    record: Mapping[str, object] = field(default_factory=dict, compare=False)  # as COCO gives it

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

    format: str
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
    converted_from: str | None = None  # for a COCO file that `convert` wrote
    notes: Notes = field(default_factory=dict)
    name: str = ""  # of the dataset, for people to read
    visible_xyxy: Floats | None = None  # (boxes, 4), round the visible part; NaN where unknown
    box_kind: str = "whole"  # or `visible`, if the file says that `boxes_xyxy` hold only that part

    @classmethod
    def from_images(
        cls,
        format: str,
        source: Path,
        people: Mapping[str, ArrayLike],
        ignored: Mapping[str, ArrayLike] | None = None,
        with_visibility: bool = False,
    ) -> "Annotations":
        """Make a split from each image's rows of `x1 y1 x2 y2`, which are checked.

        Args:
            format: the name of the format that read it.
            source: the file that was read. The split is named for it.
            people: by the image's path from that file's folder. An image may have no rows.
            ignored: the ignore regions, in the same way.
            with_visibility: every row has a fifth number, the visible fraction.

        >>> Annotations.from_images("coco", Path("val.csv"), {"a.jpg": [[0, 0, 20, 50]]}).split
        'val'
        """
        by_role, columns = [people, ignored or {}], "x1 y1 x2 y2"
        columns += " visibility" if with_visibility else ""
        if not (images := tuple(Image(name, name) for name in {**people, **by_role[1]})):
            raise InputError(f"{source}: lists no images.")
        tables = [
            as_table(each.get(image.file_name, ()), columns, f"{source}, image {image.id}")
            for image in images
            for each in by_role
        ]
        image_index, roles = np.divmod(index_of_tables(tables), len(by_role))
        boxes_xyxy, stated = np.hsplit(np.concatenate(tables), [4])
        if not ((stated >= 0) & (stated <= 1)).all():
            raise InputError(f"{source}: a visibility must be a fraction, from 0 to 1.")
        check_boxes(boxes_xyxy, lambda row: f"{source}, image {images[image_index[row]].id}")
        return cls(
            *(format, source, source.stem, source.parent, images, image_index, boxes_xyxy),
            class_ids=roles + 1,
            roles=roles,
            visibility=stated[:, 0] if with_visibility else np.ones(len(roles)),
            class_names={1: "person", 2: "ignore region"},
            person_class=1,
        )

    def image_path(self, image: Image) -> Path:
        return self.root / image.path

    @property
    def original_format(self) -> str:
        return self.converted_from or self.format

    @property
    def states_visibility(self) -> bool:
        return bool((self.visibility != 1).any())

    def leave_their_image(self, boxes_xyxy: Floats) -> Bools:
        """Of a box for each row, those over a pixel outside. Sizes must be stated."""
        stated = np.array([image.size_wh or (0, 0) for image in self.images])
        (widths, heights), (x1, y1, x2, y2) = stated.take(self.image_index, 0).T, boxes_xyxy.T
        return ((x1 < -1) | (y1 < -1) | (x2 > widths + 1) | (y2 > heights + 1)) & (widths > 0)

    def is_ignored_in_any_class(self) -> Bools:
        """The ignore regions and the crowds: no target, even where every class is detected."""
        return self.roles == Role.IGNORE if self.is_crowd is None else self.is_crowd

    def of_rows(self, keep: Bools) -> "Annotations":
        """Only the boxes that `keep` marks. The lists of targets, which are by row, go."""
        columns = ("image_index", "boxes_xyxy", "class_ids", "roles", "visibility")
        optional = ("track_ids", "is_crowd", "visible_xyxy")
        given = {name: getattr(self, name) for name in (*columns, *optional)}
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

    def boxes_by_image(self, keep: Bools) -> list[Floats]:
        """Each image's boxes among those that `keep` marks."""
        return [self.boxes_xyxy[rows[keep[rows]]] for rows in self.rows_by_image()]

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
            digest.update(np.asarray(column).take(order, 0).astype("<f8", order="C").data)
        return digest.hexdigest()
