"""Setting a share of an undivided dataset aside for validation."""

import hashlib
from collections import defaultdict

import numpy as np

from widerperson.data.annotations import Annotations
from widerperson.data.boxes import Bools
from widerperson.data.sequences import find_sequences
from widerperson.errors import InputError


def held_out(truth: Annotations, share: float) -> Bools:
    """For each image, whether it is for validation. The same data gives the same choice.

    The frames of a video stay together, and so do the slices of a frame and Roboflow's variants of
    a photo. So the share is only as near as whole videos allow. Neither part is ever empty.
    """
    if not (isinstance(share, float) and 0 < share < 1):
        raise InputError(f"--hold-out is {share}; expected a share of the images, such as 0.2.")
    if len(groups := _groups(truth)) < 2:
        raise InputError(
            f"{truth.source}: is one video or one photo, so any part that was held out would show "
            "the people that were trained on. Label another, or train with no score."
        )
    wanted, chosen = share * len(truth.images), list[int]()
    for group in groups:
        is_nearer = len(chosen) + len(group) / 2 < wanted
        if is_nearer and len(chosen) + len(group) < len(truth.images):
            chosen += group
    return np.isin(np.arange(len(truth.images)), chosen or min(groups, key=len))


def _groups(truth: Annotations) -> list[list[int]]:
    """The images that belong together, in an order that looks random."""
    photos = (image.file_name if image.origin is None else image.origin for image in truth.images)
    names = [str(photo).partition(".rf.")[0] for photo in photos]
    for frames in find_sequences(truth):
        first = str(truth.images[frames[0]].path)
        for at in frames:
            names[at] = first
    groups = defaultdict(list)
    for at, name in enumerate(names):
        groups[hashlib.sha256(name.encode(errors="replace")).digest()].append(at)
    return [groups[key] for key in sorted(groups)]
