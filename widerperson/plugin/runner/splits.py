"""Which images a run trains on: none that it is scored on, and the same ones when it resumes."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from mmengine.config import Config
from scipy.spatial import KDTree

from widerperson.data import Annotations, Floats, Role, names, read_annotations
from widerperson.data.images import read_shrunk, seq, stated_size_wh
from widerperson.data.raw.mosaics import find_mosaics
from widerperson.errors import InputError, some_of
from widerperson.plugin.datasets.dataset import annotation_source
from widerperson.plugin.datasets.transforms import loads_mosaics
from widerperson.plugin.runner.config import pedestrian_datasets
from widerperson.plugin.upstream.registries import nested_dicts

log = logging.getLogger(__name__)

_SAMPLED_BYTES = 2**14
# A copy that was resized or saved again has its people in the same places, to this share of the
# image's side, and a thumbnail that is nowhere further from the original's than these grey levels.
_PLACE_TOLERANCE, _THUMBNAIL_PX, _THUMBNAIL_TOLERANCE = 0.005, 32, 6


@dataclass(frozen=True, eq=False)
class Split:
    """One `PedestrianDataset` of a config. A file that is missing or damaged is left to that."""

    settings: Mapping[str, Any]

    @cached_property
    def truth(self) -> Annotations:
        keys = ("data_root", "split", "person_category", "images")
        return read_annotations(**annotation_source(*map(self.settings.get, keys)))

    @property
    def is_there(self) -> bool:
        try:
            return bool(self.files)
        except InputError:
            return False

    @cached_property
    def files(self) -> list[Path]:
        """What each image's pixels are read from."""
        mosaics = find_mosaics(self.truth) if self.is_raw else None
        paths = [each.path for each in mosaics or ()] or map(
            self.truth.image_path, self.truth.images
        )
        return [path if seq.is_frame(path) else names.on_disk(path) for path in paths]

    @property
    def is_raw(self) -> bool:
        return loads_mosaics(dict(self.settings))

    @cached_property
    def samples(self) -> list[str]:
        """For each image, a hash that is the same for identical files."""
        with ThreadPoolExecutor() as pool:
            return list(pool.map(_sample, self.files))

    @cached_property
    def layouts(self) -> dict[int, Floats]:
        """By image, for those that have people: the sorted edges of their boxes, from 0 to 1."""
        truth, layouts = self.truth, {}
        for at, rows in enumerate(() if self.is_raw else truth.rows_by_image()):
            if len(people := truth.boxes_xyxy[rows[truth.roles[rows] == Role.PERSON]]):
                with suppress(InputError):
                    size_wh = truth.images[at].size_wh or stated_size_wh(self.files[at])
                    layouts[at] = np.sort(people / np.tile(size_wh, 2), axis=0).ravel()
        return layouts


def splits_of(config: Config, loader: str) -> list[Split]:
    return list(map(Split, pedestrian_datasets(config, loader)))


def scored_copies(training: Split, scored: Sequence[Split]) -> list[int]:
    """The training images that are copies of scored ones. One file in both splits is an error."""
    copies: set[int] = set()
    for other in scored:
        theirs = set(map(_place, other.files))
        if shared := [path.name for path in training.files if _place(path) in theirs]:
            raise InputError(
                f"{other.truth.source}: {len(shared):,} of its {len(other.files):,} images "
                f"({some_of(shared)}) are also training images in {training.truth.source}, so a "
                "score on it would mean nothing. Take them out of one split, or train with no "
                "score: --cfg-options val_dataloader=None val_cfg=None val_evaluator=None."
            )
        copies.update(_identical(training, other), _saved_again(training, other))
    return sorted(copies)


def hold_out(training: Sequence[Split], scored: Sequence[Split]) -> list[list[str]] | None:
    """For each training split, the ids to leave out. None if that would leave no image."""
    copies = [scored_copies(split, scored) for split in training]
    for split, own in zip(training, copies, strict=True):
        if len(own) == len(split.files):
            return None
    for split, own in zip(training, copies, strict=True):
        if own:
            log.warning(
                f"{split.truth.source}: {len(own):,} of its images "
                f"({some_of([split.files[at].name for at in own])}) are copies of validation "
                "images, and are left out of training."
            )
    return [
        [str(split.truth.images[at].id) for at in own]
        for split, own in zip(training, copies, strict=True)
    ]


def data_fingerprint(config: Config, training: Sequence[Split]) -> str:
    """Of the training annotations and images, wherever they lie."""
    parts: list[object] = []
    for split in training:
        share = [split.settings.get("fraction", 1), split.settings.get("fraction_seed", 0)]
        parts.append([split.truth.sha256(), split.samples, list(map(float, share))])
    for dataset in nested_dicts(config.get("train_dataloader")):  # mmdet's own kinds
        if dataset.get("ann_file"):
            parts.append(_sample(Path(dataset.get("data_root") or "", dataset["ann_file"])))
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def require_same_data(
    meta: Mapping[str, Any], fingerprint: str, training: Sequence[Split], source: object
) -> None:
    """A checkpoint with no fingerprint is judged by the dataset that it names, if that is there."""
    stated = meta.get("dataset_meta")
    place = stated.get("annotations") if isinstance(stated, dict) else None
    is_same = meta.get("data_fingerprint", fingerprint) == fingerprint
    if "data_fingerprint" not in meta and place and training:
        with suppress(InputError):
            is_same = read_annotations(**place).sha256() == training[0].truth.sha256()
    if not is_same:
        named = f" (the {place['split']} split of {place['path']}, as it then was)" if place else ""
        raise InputError(
            f"{source}: was trained on other images or annotations{named}. Resume it on those, or "
            f"fine-tune it in another --work-dir with --cfg-options load_from={source}."
        )


def _place(path: Path) -> Hashable:
    """The same for every name of one file."""
    is_frame = seq.is_frame(path)
    return (path.parent if is_frame else path).resolve(), path.name if is_frame else ""


def _content(path: Path) -> bytes:
    return seq.read_frame(path) if seq.is_frame(path) else path.read_bytes()


def _sample(path: Path) -> str:
    """From a file's size and its middle, so that a dataset of RAW frames is not read whole."""
    try:
        if seq.is_frame(path):
            return hashlib.sha256(seq.read_frame(path)).hexdigest()
        size = path.stat().st_size
        with path.open("rb") as file:
            file.seek(max(0, size - _SAMPLED_BYTES) // 2)
            return f"{size}-{hashlib.sha256(file.read(_SAMPLED_BYTES)).hexdigest()}"
    except (OSError, InputError):
        return ""


def _identical(training: Split, scored: Split) -> Iterator[int]:
    theirs = defaultdict(list)
    for sample, path in zip(scored.samples, scored.files, strict=True):
        theirs[sample].append(path)
    for at, sample in enumerate(training.samples):
        if sample and sample in theirs:
            content = _content(training.files[at])
            if any(_content(path) == content for path in theirs[sample]):
                yield at


def _saved_again(training: Split, scored: Split) -> Iterator[int]:
    """Only images whose people stand alike are opened."""
    by_count = defaultdict(list)
    for at, layout in scored.layouts.items():
        by_count[len(layout)].append(at)
    trees = {n: KDTree([scored.layouts[at] for at in alike]) for n, alike in by_count.items()}
    for at, layout in training.layouts.items():
        if (count := len(layout)) in trees:
            distance, nearest = trees[count].query(layout, p=np.inf)
            other = scored.files[by_count[count][nearest]]
            if distance <= _PLACE_TOLERANCE and _look_alike(training.files[at], other):
                yield at


def _look_alike(*paths: Path) -> bool:
    size = (_THUMBNAIL_PX, _THUMBNAIL_PX)
    try:
        pictures = [read_shrunk(path, 8 * _THUMBNAIL_PX)[0].convert("L") for path in paths]
    except InputError:
        return False
    first, second = (
        np.array(each.resize(size, PIL.Image.Resampling.BILINEAR)) for each in pictures
    )
    return bool(np.abs(first.astype(int) - second).max() <= _THUMBNAIL_TOLERANCE)
