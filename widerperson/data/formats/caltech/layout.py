"""How Caltech names its videos and frames, what its splits are, and where their files lie."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from widerperson.data import names
from widerperson.data.annotations import Image
from widerperson.data.boxes import Floats, ImageId, Ints, Place, corners_of
from widerperson.data.images import image_exists
from widerperson.errors import InputError

PERSON, PERSON_FA, IGNORE = 1, 4, 5
CLASS_NAMES = {
    PERSON: "person",
    2: "person?",
    3: "people",
    PERSON_FA: "person-fa",
    IGNORE: "ignore",
}
SIZE_WH = (640, 480)
STEP_BY_SPLIT = {"train": 3, "test": 30}  # a split has frames step - 1, 2 * step - 1, ...
_FIRST_TEST_SET = 6
_FRAME = re.compile(r"set(\d\d)_V(\d{3})_I(\d{5})", re.IGNORECASE)
_VIDEO = re.compile(r"set(\d\d)/V(\d{3})", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Video:
    set: int
    number: int

    @classmethod
    def at(cls, folder: str, stem: str) -> "Video | None":
        """From `set06` and `V000`; None for other names."""
        match = _VIDEO.fullmatch(f"{folder}/{stem}")
        return cls(int(match[1]), int(match[2])) if match else None

    def __str__(self) -> str:
        return f"set{self.set:02d}/V{self.number:03d}"

    @property
    def split(self) -> str:
        return "train" if self.set < _FIRST_TEST_SET else "test"

    def image_id(self, frame: int) -> str:
        """`frame` counts from 0."""
        return f"{self}_I{frame:05d}".replace("/", "_")


Frame = tuple[Video, int]  # counted from 0
# For each annotated frame, rows of: x1 y1 x2 y2, class, visibility, ignore flag, track, and
# the corners of the visible box
Tables = dict[Frame, Floats]


def parse_frame(name: ImageId) -> Frame | None:
    """The inverse of `Video.image_id`, for an id or an image's path; None for other names.

    >>> parse_frame("images/set06_V002_I00029.jpg")
    (Video(set=6, number=2), 29)
    """
    match = _FRAME.fullmatch(names.stem(name))
    return (Video(int(match[1]), int(match[2])), int(match[3])) if match else None


def visible_boxes(whole_xywh: Floats, visible_xywh: Floats, occluded: Floats) -> Floats:
    """As `xyxy`. It is NaN for an occluded person whose visible box is empty, or the whole one."""
    is_drawn = (visible_xywh[:, 2:] > 0).all(axis=1) & (visible_xywh != whole_xywh).any(axis=1)
    drawn = np.where(is_drawn[:, None], visible_xywh, np.nan)
    return corners_of(np.where(occluded[:, None] == 0, whole_xywh, drawn))


def class_ids(labels: Sequence[str], place_of: Place) -> Ints:
    known = {name: number for number, name in CLASS_NAMES.items()}
    for row, label in enumerate(labels):
        if label not in known:
            raise InputError(f"{place_of(row)}: the label {label!r} is none of {', '.join(known)}.")
    return np.array([known[label] for label in labels], dtype=np.int64)


def place_images(frames: Sequence[Frame], near: Iterable[Path]) -> tuple[Path, tuple[Image, ...]]:
    """The dataset's folder and images: the first place, of those `near`, that has pixels.

    They may be the release's `setNN/VNNN.seq`, those in `videos/`, or frames already extracted.
    """
    first_frames = dict(reversed(frames))  # one for each video: users download only some sets
    patterns = [("{video}.seq", ".jpg"), ("videos/{video}.seq", ".jpg")]
    patterns += [(folder, suffix) for folder in ("images", "") for suffix in (".jpg", ".png")]
    places = [(root, folder, suffix) for root in near for folder, suffix in patterns]

    def holds_pixels(root: Path, folder: str, suffix: str) -> bool:
        return any(
            image_exists(root / folder.format(video=video) / f"{video.image_id(frame)}{suffix}")
            for video, frame in first_frames.items()
        )

    root, folder, suffix = next((p for p in places if holds_pixels(*p)), places[0])
    return root, tuple(
        Image(v.image_id(f), f"{v.image_id(f)}{suffix}", SIZE_WH, folder.format(video=v))
        for v, f in frames
    )
