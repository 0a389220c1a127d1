"""Dropping copies and sparse photos, and splitting the rest. No original is ever changed."""

import logging
import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from widerperson.curation.files import THUMBNAILS, detections_by_file, files_in, read_splits
from widerperson.curation.photos import grouping
from widerperson.curation.photos.groups_page import PAGE, write_groups_page
from widerperson.curation.photos.hashing import Photo, hash_photos
from widerperson.curation.photos.manifest import (
    DUPLICATE,
    KEPT,
    MANIFEST,
    SPARSE,
    UNREADABLE,
    Entry,
    Manifest,
    read_manifest,
)
from widerperson.data import names
from widerperson.data.formats import existing
from widerperson.data.records import read_json
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath

log = logging.getLogger(__name__)

PAPER_SPLITS = dict(train=8000, val=1000, test=4382)
MIN_PEOPLE = 10  # 99% of WiderPerson's images have as many


def curate(
    photos: StrPath,
    out: StrPath,
    *,
    detections: StrPath | None = None,
    min_people: int = MIN_PEOPLE,
    min_score: float = 0.5,
    max_distance: int = grouping.MAX_DISTANCE,
    seed: int = 0,
    overwrite: bool = False,
) -> Manifest:
    """Keep the best copy of each photo of a folder, and write a manifest and a page in `out`.

    With `detections`, a photo with under `min_people` of them from `min_score` up is dropped.
    In overwriting a manifest of the same seed, the photos that it kept keep their place and split.
    """
    root, folder = existing(photos), _claimed(out, overwrite, max_distance)
    if seed < 0:
        raise InputError("The seed must be 0 or more.")
    files, earlier = files_in(root), _earlier_splits(folder / MANIFEST, root, seed)
    found = None if detections is None else detections_by_file(detections, files)
    entries = _entries(root, files, max_distance, favoured=earlier)
    if found is not None:
        people = {files[at]: int((rows[:, 4] >= min_score).sum()) for at, rows in found.items()}
        entries = [_counted(entry, people, min_people) for entry in entries]
        if unseen := [e.file for e in entries if e.status == SPARSE and e.file not in people]:
            log.warning("%s: has nothing for %s, so they are sparse.", detections, some_of(unseen))
    new = [e.file for e in entries if e.status == KEPT and e.file not in earlier]
    drawn = drawn_splits(len(new), np.random.default_rng(seed))
    splits = earlier | dict(zip(new, drawn, strict=True))
    entries = [replace(e, split=splits[e.file]) if e.status == KEPT else e for e in entries]
    settings: dict[str, float] = dict(max_distance=max_distance, seed=seed)
    if found is not None:
        settings |= dict(min_people=min_people, min_score=min_score)
    return _written(Manifest(root, entries, settings), folder)


def duplicates_across_splits(
    dataset: StrPath,
    out: StrPath,
    *,
    max_distance: int = grouping.MAX_DISTANCE,
    overwrite: bool = False,
) -> Manifest:
    """The photos that are in more than one split of a dataset. Copies within one are not listed."""
    folder, splits = _claimed(out, overwrite, max_distance), read_splits(existing(dataset))
    if len(splits) < 2:
        raise InputError(f"{dataset}: has only one split.")
    root = splits[0].root
    listed = [
        (Path(os.path.relpath(truth.image_path(image), root)).as_posix(), truth.split)
        for truth in splits
        for image in truth.images
    ]
    entries = _entries(root, [file for file, _ in listed], max_distance)
    entries = [
        replace(entry, split=split) for entry, (_, split) in zip(entries, listed, strict=True)
    ]
    groups = Manifest(root, entries, {}).groups()
    leaking = {group[0].group for group in groups if len({entry.split for entry in group}) > 1}
    entries = [
        entry
        if entry.group is None or entry.group in leaking
        else replace(entry, status=KEPT, group=None, distance=None)
        for entry in entries
    ]
    return _written(Manifest(root, entries, dict(max_distance=max_distance)), folder)


def drawn_splits(count: int, rng: np.random.Generator) -> list[str]:
    """A split for each of `count` photos, in the paper's proportions to within one photo.

    >>> sorted(drawn_splits(7, np.random.default_rng(0)))
    ['test', 'test', 'train', 'train', 'train', 'train', 'val']
    """
    shares = np.cumsum(list(PAPER_SPLITS.values())) / sum(PAPER_SPLITS.values())
    sizes = np.diff(np.rint(count * shares).astype(int), prepend=0)
    return rng.permutation(np.repeat(list(PAPER_SPLITS), sizes)).tolist()


def _claimed(out: StrPath, overwrite: bool, max_distance: int) -> Path:
    if not 0 <= max_distance <= grouping.MAX_ALLOWED_DISTANCE:
        raise InputError(f"The distance must be from 0 to {grouping.MAX_ALLOWED_DISTANCE} bits.")
    folder = Path(out).expanduser()
    taken = [
        name for name in (MANIFEST, "manifest.csv", PAGE, THUMBNAILS) if (folder / name).exists()
    ]
    if taken and not overwrite:
        raise InputError(f"{folder}: already has {taken[0]}. Choose another --out, or --overwrite.")
    return folder


def _earlier_splits(manifest: Path, root: Path, seed: int) -> dict[str, str]:
    """Some may be annotated or released by now, so no newcomer may move or displace them."""
    if not manifest.is_file():
        return {}
    before, entries = read_manifest(manifest)
    if before != root.resolve() or read_json(manifest).get("settings", {}).get("seed") != seed:
        return {}
    return {entry.file: entry.split for entry in entries if entry.status == KEPT and entry.split}


def _counted(entry: Entry, people: Mapping[str, int], min_people: int) -> Entry:
    """`detect` looks only at files with an image's suffix, so the others are not judged."""
    if entry.status != KEPT or not (entry.file in people or names.is_image_name(entry.file)):
        return entry
    count = people.get(entry.file, 0)
    return replace(entry, people=count, status=SPARSE if count < min_people else KEPT)


def _entries(
    root: Path, files: Sequence[str], max_distance: int, favoured: Container[str] = ()
) -> list[Entry]:
    hashed = hash_photos([root / file for file in files])
    photos = {at: photo for at, photo in enumerate(hashed) if isinstance(photo, Photo)}
    if not photos:
        raise InputError(f"{root}: holds no readable photo. {files[0]}: {hashed[0]}")
    entries = [
        Entry(file, UNREADABLE, reason=photo)
        if isinstance(photo, str)
        else Entry(file, KEPT, width=photo.size_wh[0], height=photo.size_wh[1])
        for file, photo in zip(files, hashed, strict=True)
    ]
    positions = list(photos)
    groups = grouping.groups_of([photo.phash for photo in photos.values()], max_distance)
    for number, group in enumerate(groups, start=1):
        members = [positions[at] for at in group]
        best = max(members, key=lambda at: (files[at] in favoured, photos[at].quality))
        for at in members:
            bits = grouping.distance(photos[at].phash, photos[best].phash)
            status = KEPT if at == best else DUPLICATE
            entries[at] = replace(entries[at], status=status, group=number, distance=bits)
    return entries


def _written(manifest: Manifest, folder: Path) -> Manifest:
    if skipped := [entry.file for entry in manifest.entries if entry.status == UNREADABLE]:
        log.warning("Skipped as unreadable: %s. The manifest says why.", some_of(skipped))
    manifest.write(folder)
    write_groups_page(manifest, folder)
    return manifest
