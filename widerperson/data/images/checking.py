"""Checking a whole set of pictures before any work is done on them."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import TypeVar

from rawlight.photos.depth import Levels, Spread, check_spreads, levels_for, misfits
from widerperson.data.annotations import Annotations, Image, Role
from widerperson.data.boxes import Floats, Size
from widerperson.data.images.decoding import opened
from widerperson.data.images.in_memory import spread_in_memory
from widerperson.errors import InputError
from widerperson.progress import track

S = TypeVar("S")
T = TypeVar("T")
_THREADS = 4  # each may hold a whole picture
_AT_ONCE = 32  # pictures for a thread, since handing it one costs as much as checking a JPEG


def check_images(truth: Annotations, levels: Levels | None = None) -> list[Size]:
    """Every image's upright size. Each file is opened once.

    Fails if any is missing, damaged or unlike its annotation, and as `check_levels` does.
    """
    people = truth.boxes_by_image(truth.roles == Role.PERSON)
    sizes_wh, spreads, faults = [], [], []

    def check(at: int) -> tuple[Size, Spread | None] | InputError:
        image = truth.images[at]
        try:
            with opened(path := truth.image_path(image)) as photo:
                photo.check_whole()
                check_size(truth, image, photo.size_wh, people[at])
                return photo.size_wh, photo.deep.spread(path) if photo.deep else None
        except InputError as error:
            return InputError(str(error))  # whose traceback would keep the picture

    for outcome in _each(check, range(len(truth.images))):
        if isinstance(outcome, InputError):
            faults.append(outcome)
        else:
            sizes_wh.append(outcome[0])
            spreads.append(outcome[1])
    if faults:
        count = f" {len(faults):,} of the {len(people):,} images in {truth.source} have a fault."
        raise InputError(f"{faults[0]}{count if len(faults) > 1 else ''}")
    check_spreads(list(filter(None, spreads)), levels)
    return sizes_wh


def check_levels(
    images: Sequence[object], levels: Levels | None = None, name: object = "An image"
) -> None:
    """Refuse a set whose pictures of over 8 bits would be spoilt, and name the levels that fit.

    That is 12-bit data in 16-bit files, thermal frames, floats up to 255 and the like. `images`
    are paths, or what `as_rgb` takes, which the message calls `name`. A file that cannot be read is
    left for its reader to refuse.
    """
    check_spreads(_spreads(images, name), levels)


def fitting_levels(images: Sequence[object]) -> Levels | None:
    """Those that `check_levels` would name, for a command that cannot ask. None if it passes."""
    spoilt = misfits(_spreads(images))
    return levels_for(spoilt) if spoilt else None


def check_size(
    truth: Annotations, image: Image, size_wh: tuple[int, int], people_xyxy: Floats
) -> None:
    """Refuse a picture that is not the one on which the people were annotated."""
    if image.size_wh is None and (people_xyxy[:, :2] > size_wh).any():
        fault = "people are annotated beyond that. Was it resized?"
    elif image.size_wh and image.size_wh != size_wh:
        fault = f"{truth.source} says {image.size_wh[0]}x{image.size_wh[1]}."
        if image.size_wh == size_wh[::-1]:
            fault += " Boxes must be for the picture as its EXIF orientation turns it."
    else:
        return
    path = truth.image_path(image)
    raise InputError(f"{path}: the image is {size_wh[0]}x{size_wh[1]}, but {fault}")


def _spreads(images: Sequence[object], name: object = "") -> list[Spread]:
    def spread(image: object) -> Spread | None:
        if not isinstance(image, str | os.PathLike):
            return spread_in_memory(image, name)
        try:
            with opened(Path(image).expanduser()) as photo:
                return photo.deep.spread(image) if photo.deep else None
        except InputError:
            return None

    # No progress for a few: `Detector` asks at every call.
    found = _each(spread, images) if len(images) > _AT_ONCE else map(spread, images)
    return list(filter(None, found))


def _each(work: Callable[[S], T], items: Sequence[S]) -> Iterable[T]:
    def some(start: int) -> list[T]:
        return list(map(work, items[start : start + _AT_ONCE]))

    with ThreadPoolExecutor(_THREADS) as pool:
        parts = pool.map(some, range(0, len(items), _AT_ONCE))
        yield from track(chain.from_iterable(parts), "Checking images", len(items))
