"""A dataset in numbers (Zhang et al., "WiderPerson", section III-D)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widerperson.data import Annotations, Bools, Floats, Ints, Role, read_annotations
from widerperson.data.formats import citypersons, widerperson
from widerperson.data.images.sizes import known_sizes_wh
from widerperson.data.sequences import find_sequences
from widerperson.evaluation.overlap import heights_px, iou
from widerperson.evaluation.protocols import protocol_of_format
from widerperson.evaluation.result import VERSIONS
from widerperson.files import StrPath

CROWD_SIZES = (1, 2, 3, 5, 10, 20, 30)  # the rows of Table III
PAIR_IOUS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)  # of Table IV
GRID = 200  # cells along each side of the location map
_PAIR_BLOCK = 512  # boxes compared at once, which bounds memory
# The classes that the paper counts as persons, and as ignore regions. Any other format counts its
# people, and its ignored boxes.
_COUNTED_CLASSES = {
    "widerperson": ([*widerperson.CLASS_NAMES.keys() - {widerperson.CROWD}], widerperson.CROWD),
    "citypersons": (
        [citypersons.PEDESTRIAN, citypersons.RIDER, citypersons.SITTING],
        citypersons.IGNORE_REGION,
    ),
}


@dataclass(frozen=True, eq=False)
class Statistics:
    """Of one split. For one with no annotations, only `images` means anything."""

    format: str
    labelled: bool
    persons_by_image: Ints = field(repr=False)
    heights_px: Floats = field(repr=False)  # of each person
    ignore_regions: int
    unique_persons: int | None  # None for video frames that name no tracks
    pairs: Ints  # unordered pairs of persons with an IoU above each of PAIR_IOUS
    classes: Mapping[str, int]  # boxes of each class, persons or not
    person_classes: Sequence[str]  # those of `classes` that are counted as persons
    locations: Floats | None = field(repr=False)  # (GRID, GRID): persons over a cell, per image
    aspect: float | None  # the images' median width over height
    left_out: Sequence[str]  # what could not be worked out, and why

    @property
    def images(self) -> int:
        return len(self.persons_by_image)

    @property
    def persons(self) -> int:
        return len(self.heights_px)

    def images_with_at_least(self, persons: int) -> int:
        return int((self.persons_by_image >= persons).sum())

    def to_dict(self) -> dict[str, Any]:
        """The object that `stats --json` prints for one dataset."""
        pairs = dict(zip(map(str, PAIR_IOUS), self.pairs.tolist(), strict=True))
        percentiles = (5, 25, 50, 75, 95) if self.persons else ()
        counted = {
            "persons": self.persons,
            "persons_per_image": self.persons / self.images,
            "unique_persons": self.unique_persons,
            "ignore_regions": self.ignore_regions,
            "images_with_at_least": {str(n): self.images_with_at_least(n) for n in CROWD_SIZES},
            "pairs": pairs,
            "pairs_per_image": {key: count / self.images for key, count in pairs.items()},
            "classes": dict(self.classes),
            "person_classes": list(self.person_classes),
            "height_percentiles_px": {
                str(rank): float(np.percentile(self.heights_px, rank)) for rank in percentiles
            },
        }
        return {
            **VERSIONS,
            "format": self.format,
            "images": self.images,
            **(counted if self.labelled else dict.fromkeys(counted)),
            "left_out": list(self.left_out),
        }


def statistics(
    truth: Annotations | StrPath, *, split: str | None = None, person_category: str | None = None
) -> Statistics:
    """Count a split's people, as in `statistics("data/WiderPerson", split="train").persons`.

    Images are opened only for their sizes, where the annotations state none.
    """
    if not isinstance(truth, Annotations):
        truth = read_annotations(truth, split, person_category)
    is_person, is_region = _counted(truth)
    boxes = protocol_of_format(truth).continuous(truth.boxes_xyxy)
    by_image = [boxes[rows[is_person[rows]]] for rows in truth.rows_by_image()]
    sizes_wh = known_sizes_wh(truth, range(len(truth.images))) if truth.labelled else {}
    unique_persons = _unique_persons(truth, is_person)
    return Statistics(
        format=truth.format,
        labelled=truth.labelled,
        persons_by_image=np.array(list(map(len, by_image))),
        heights_px=heights_px(boxes[is_person]),
        ignore_regions=int(is_region.sum()),
        unique_persons=unique_persons,
        pairs=np.sum([overlapping_pairs(people) for people in by_image], axis=0),
        classes=_class_counts(truth, np.ones_like(is_person)),
        person_classes=list(_class_counts(truth, is_person)),
        locations=_locations(by_image, sizes_wh),
        aspect=float(np.median([w / h for w, h in sizes_wh.values()])) if sizes_wh else None,
        left_out=_left_out(truth, len(sizes_wh), unique_persons),
    )


def overlapping_pairs(boxes_xyxy: Floats) -> Ints:
    """How many unordered pairs have an IoU strictly above each of PAIR_IOUS."""
    counts = np.zeros(len(PAIR_IOUS), dtype=np.int64)
    for start in range(0, len(boxes_xyxy), _PAIR_BLOCK):
        overlaps = np.triu(iou(boxes_xyxy[start : start + _PAIR_BLOCK], boxes_xyxy[start:]), 1)
        counts += (overlaps[overlaps > 0][:, None] > PAIR_IOUS).sum(axis=0)
    return counts


def coverage(boxes_xyxy: Floats) -> Floats:
    """How many boxes cover the centre of each cell, (GRID, GRID). Corners are fractions of 1."""
    x1, y1, x2, y2 = np.rint(boxes_xyxy.clip(0, 1) * GRID).astype(np.int64).T
    steps = np.zeros((GRID + 1, GRID + 1))
    for rows, columns, sign in ((y1, x1, 1), (y1, x2, -1), (y2, x1, -1), (y2, x2, 1)):
        np.add.at(steps, (rows, columns), sign)
    return steps.cumsum(axis=0).cumsum(axis=1)[:GRID, :GRID]


def _counted(truth: Annotations) -> tuple[Bools, Bools]:
    if truth.format not in _COUNTED_CLASSES:
        return truth.roles == Role.PERSON, truth.roles == Role.IGNORE
    persons, region = _COUNTED_CLASSES[truth.format]
    return np.isin(truth.class_ids, persons), truth.class_ids == region


def _class_counts(truth: Annotations, among: Bools) -> dict[str, int]:
    """For the classes that occur, in the dataset's order. Flagged people are listed apart."""
    flagged = (truth.class_ids == truth.person_class) & (truth.roles == Role.IGNORE)
    counts: Counter[str] = Counter()  # two categories can have one name
    for number, name in truth.class_names.items():
        of_class = among & (truth.class_ids == number)
        counts[name] += int((of_class & ~flagged).sum())
        counts[f"{name}, ignored"] += int((of_class & flagged).sum())
    return dict(+counts)


def _unique_persons(truth: Annotations, is_person: Bools) -> int | None:
    """The paper takes each person in a photo to be a new one. In a video, only tracks can tell."""
    if truth.track_ids is None:
        is_video = truth.format == "caltech-text" or find_sequences(truth)
        return None if is_video else int(is_person.sum())
    tracks = truth.track_ids[is_person]
    if np.unique([truth.image_index[is_person], tracks], axis=1).shape[1] < 0.9 * len(tracks):
        return None  # many in one frame share an id, as when a tool writes 0 for all
    return len(np.unique(tracks))


def _locations(by_image: list[Floats], sizes_wh: Mapping[int, tuple[int, int]]) -> Floats | None:
    if not sizes_wh:
        return None
    fractions = [by_image[at] / np.tile(size_wh, 2) for at, size_wh in sizes_wh.items()]
    return coverage(np.concatenate(fractions)) / len(sizes_wh)


def _left_out(truth: Annotations, sized_images: int, unique_persons: int | None) -> list[str]:
    if not truth.labelled:
        return ["all but the number of images, as this split has no annotations."]
    notes = []
    if not sized_images:
        example = truth.images[0].path
        notes.append(f"the location map, which needs the images' sizes; there is no {example}.")
    elif absent := len(truth.images) - sized_images:
        notes.append(f"from the location map, the images that were not found ({absent:,}).")
    if unique_persons is None:
        notes.append(
            "unique persons, as these frames of video have no track ids that tell them apart."
        )
    one_class = (truth.class_ids == truth.person_class).all() and (truth.roles == Role.IGNORE).any()
    if one_class and citypersons.is_cityscapes(truth.images):
        notes.append(
            "the classes. This file has all its boxes in one, so riders and sitting people count "
            "as ignore regions. The .mat tells them apart."
        )
    return notes
