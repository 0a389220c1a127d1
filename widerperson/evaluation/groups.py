"""Sorting a split's images into groups, such as scenes or kinds of weather, to score each apart."""

import json
import os
from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np

from widerperson.data import Annotations, Bools
from widerperson.data.formats.caltech.layout import parse_frame
from widerperson.data.names import in_order, numbered
from widerperson.data.sequences import find_sequences
from widerperson.errors import InputError, some_of

MAX_GROUPS = 500
NO_VALUE = "(none)"


def image_groups(truth: Annotations, key: str) -> dict[str, Bools]:
    """For each value of `key`, which images have it. An image is in each group of a list.

    `key` is one of an image's COCO record, or else `sequence` or `folder`.
    """
    members = defaultdict(list)
    for at, value in enumerate(_values(truth, key)):
        for each in (value or [None]) if isinstance(value, list) else [value]:
            members[_spelled(each)].append(at)
    if len(members) > MAX_GROUPS:
        raise InputError(
            f"{truth.source}: its images have {len(members):,} values of {key}, and the limit is "
            f"{MAX_GROUPS} groups."
        )
    positions = np.arange(len(truth.images))
    return {name: np.isin(positions, members[name]) for name in sorted(members, key=in_order)}


def _values(truth: Annotations, key: str) -> list[object]:
    if any(key in image.record for image in truth.images):
        return [image.record.get(key) for image in truth.images]
    if key == "folder":
        return [str(image.path.parent) for image in truth.images]
    if key == "sequence":
        videos = find_sequences(truth)
        names = numbered([_video_name(truth, frames) for frames in videos])
        name_of = {at: name for name, frames in zip(names, videos, strict=True) for at in frames}
        return [name_of.get(at, image.video) for at, image in enumerate(truth.images)]
    keys = dict.fromkeys(["sequence", "folder", *(k for i in truth.images for k in i.record)])
    raise InputError(f"{truth.source}: no image has a {key!r}. Group by {some_of(keys, 12)}.")


def _video_name(truth: Annotations, frames: list[int]) -> str:
    """As the annotations give it, or else what its frames' paths start with."""
    first = truth.images[frames[0]]
    if frame := parse_frame(first.file_name):
        return str(frame[0])
    if first.video is not None:
        return str(first.video)
    shared = os.path.commonprefix([str(truth.images[at].path) for at in frames])  # noqa: RUF071
    path = PurePosixPath(shared.rstrip("0123456789").rstrip("_-. "))
    return (path.parent if path.name == "img1" else path).name or "video"


def _spelled(value: object) -> str:
    if value is None or value == "":
        return NO_VALUE
    return value if isinstance(value, str) else json.dumps(value)
