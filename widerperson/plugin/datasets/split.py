"""A split's annotations and image files, which a command reads once for all that need them."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from widerperson.data import Annotations, ImageId, names, read_annotations
from widerperson.data.holding_out import held_out
from widerperson.data.images import seq
from widerperson.data.raw.mosaics import find_mosaics
from widerperson.data.searching import is_one_split
from widerperson.errors import InputError
from widerperson.extras import without_collecting
from widerperson.plugin.datasets.transforms import loads_mosaics
from widerperson.progress import track

_SAMPLED_BYTES = 2**14
_read: ContextVar[dict[str, Any] | None] = ContextVar("read", default=None)


@dataclass(frozen=True, eq=False)
class Split:
    """A file that is missing or damaged is left for the dataset to name."""

    truth: Annotations
    is_raw: bool = False  # its images are read as RAW frames

    @cached_property
    def files(self) -> list[Path]:
        """What each image's pixels are read from."""
        if self.is_raw and (mosaics := find_mosaics(self.truth)):
            return [each.path for each in mosaics]
        return [names.on_disk(self.truth.image_path(image)) for image in self.truth.images]

    @cached_property
    def samples(self) -> list[str]:
        """For each image, a hash that is the same for identical files, wherever they lie."""
        return list(map(sample_of, track(self.files, "Hashing images", len(self.files))))


@contextmanager
def reading_once() -> Iterator[None]:
    """Meanwhile, a split that is asked for again is not read again."""
    token = _read.set({} if _read.get() is None else _read.get())
    try:
        yield
    finally:
        _read.reset(token)


def annotation_source(
    data_root: object, split: object, person_category: str | None, images: object = None
) -> dict[str, Any]:
    """The arguments of `read_annotations`. The paper uses Caltech's new annotations."""
    place = dict(path=str(data_root), split=split and str(split), person_category=person_category)
    return {**place, "images": str(images) if images else None, "prefer_new_annotations": True}


def named_id(dataset: str | None, image_id: ImageId) -> ImageId:
    """An id that no other dataset's image has."""
    return f"{dataset}/{image_id}" if dataset else image_id


def split_of(dataset: Mapping[str, Any]) -> Split:
    """From the settings of a `PedestrianDataset`."""
    keys = ("data_root", "split", "person_category", "images")
    source = annotation_source(*map(dataset.get, keys))
    return read_split(source, dataset.get("hold_out"), loads_mosaics(dict(dataset)))


@without_collecting()
def read_split(source: Mapping[str, Any], hold_out: float | None, is_raw: bool = False) -> Split:
    """With `hold_out`, `train` and `val` are the two parts of the training images."""
    known = {} if (cache := _read.get()) is None else cache
    is_part = bool(hold_out) and source["split"] in ("train", "val")
    whole = {**source, "split": "train"} if is_part else source
    if (key := repr(whole)) not in known:
        root = Path(source["path"]).expanduser()
        if is_part and root.is_dir() and not is_one_split(root):
            raise InputError(f"{root}: has a val split of its own, so it needs no --hold-out.")
        known[key] = read_annotations(**whole)
    if (own := repr([source, hold_out, is_raw])) not in known:
        truth = known[key]
        if hold_out and is_part:
            is_wanted = held_out(truth, hold_out) == (source["split"] == "val")
            truth = replace(truth.of_images(is_wanted), split=source["split"])
        known[own] = Split(truth, is_raw)
    return known[own]


def sample_of(path: Path) -> str:
    """From a file's size and its middle, so that a dataset of RAW frames is not read whole.

    It is empty for a file that cannot be read.
    """
    try:
        if seq.is_frame(path):
            return hashlib.sha256(seq.read_frame(path)).hexdigest()
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(0, size - _SAMPLED_BYTES) // 2)
            return f"{size}-{hashlib.sha256(file.read(_SAMPLED_BYTES)).hexdigest()}"
    except (OSError, InputError):
        return ""
