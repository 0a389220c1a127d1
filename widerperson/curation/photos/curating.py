"""Dropping copies and sparse photos, and splitting the rest. No original is ever changed."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.curation.files import THUMBNAILS, detections_by_file, files_in, read_splits
from widerperson.curation.photos import grouping, leaks
from widerperson.curation.photos.groups_page import PAGE, write_groups_page
from widerperson.curation.photos.hashing import HASH_BYTES, Photo, hash_photos
from widerperson.curation.photos.history import History, is_sparse
from widerperson.curation.photos.manifest import (
    DUPLICATE,
    KEPT,
    MANIFEST,
    SPARSE,
    SPREADSHEET,
    UNREADABLE,
    Entry,
    Manifest,
)
from widerperson.data import names
from widerperson.data.reading import existing
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath
from widerperson.outputs import Outputs

log = logging.getLogger(__name__)

PAPER_SPLITS = dict(train=8000, val=1000, test=4382)
MIN_PEOPLE = 10  # 99% of WiderPerson's images have as many
MIN_SCORE = 0.5


def curate(
    photos: StrPath,
    out: StrPath,
    *,
    detections: StrPath | None = None,
    min_people: int | None = None,
    min_score: float | None = None,
    max_distance: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> Manifest:
    """Keep the best copy of each photo of a folder, and write a manifest and a page in `out`.

    With `detections`, a photo with under `min_people` of them from `min_score` up is dropped.

    `overwrite` brings the manifest in `out` up to date. No photo changes its split, edits stay,
    and a setting that is None stays as it was. At first they are 10, 0.5, 48 and 0.
    """
    if min_score is not None and detections is None:  # a manifest keeps counts, but no scores
        raise InputError("--min-score needs --detections, from which the people are counted.")
    root = existing(photos)
    files = files_in(root)
    found = None if detections is None else detections_by_file(detections, files)
    with _claimed(out, overwrite) as (outputs, earlier):
        earlier = earlier or Manifest(root, [], {})
        defaults = {} if found is None else dict(min_people=MIN_PEOPLE, min_score=MIN_SCORE)
        settings = _settings(
            dict(max_distance=grouping.MAX_DISTANCE, seed=0) | defaults | earlier.settings,
            dict(max_distance=max_distance, seed=seed, min_people=min_people, min_score=min_score),
        )
        if settings["seed"] != earlier.settings.get("seed", settings["seed"]):
            log.warning("The seed is for new photos only. To draw all afresh, use another --out.")
        entries, hashed = _hashed(root, files)
        history = History(earlier, entries, settings["max_distance"])
        if not history.before and history.gone and not any(e.phash for e in history.gone):
            raise InputError(
                f"{root}: has none of the photos of {outputs.folder / MANIFEST}, such as "
                f"{history.gone[0].file}. Give them their names back, or choose another --out."
            )
        entries = _grouped(entries, hashed, settings["max_distance"], history.standing)
        people = {at: e.people for at, e in history.before.items() if e.people is not None}
        if settings.get("min_score") != earlier.settings.get("min_score"):
            people = {}  # they were counted from another score up
        if found is not None:
            people |= {at: int((r[:, 4] >= settings["min_score"]).sum()) for at, r in found.items()}
        if "min_people" in settings:
            entries = _counted(entries, people, settings, detections)
        entries = [_overruled(entry, history.before.get(at)) for at, entry in enumerate(entries)]
        splits = history.splits(entries, {at: photo.phash for at, photo in hashed.items()})
        entries = _split(entries, splits, settings["seed"])
        _report_dropped(entries, history.before)
        return _written(Manifest(root, entries, settings, history.gone), outputs)


def duplicates_across_splits(
    dataset: StrPath,
    out: StrPath,
    *,
    max_distance: int | None = None,
    overwrite: bool = False,
) -> Manifest:
    """The photos that are in more than one split of a dataset. Copies within one are not listed.

    If any image cannot be read, the files are written for the rest, and then this fails.
    """
    settings = _settings(dict(max_distance=grouping.MAX_DISTANCE), dict(max_distance=max_distance))
    splits = read_splits(existing(dataset))
    if len(splits) < 2:
        raise InputError(f"{dataset}: has only one split.")
    root = splits[0].root
    listed = [
        (Path(os.path.relpath(truth.image_path(image), root)).as_posix(), truth.split)
        for truth in splits
        for image in truth.images
    ]
    with _claimed(out, overwrite) as (outputs, earlier):
        if earlier:
            raise InputError(
                f"{outputs.folder / MANIFEST}: holds the splits of curated photos, which this "
                "would lose. Choose another --out."
            )
        entries = _grouped(*_hashed(root, [file for file, _ in listed]), settings["max_distance"])
        entries = [replace(e, split=split) for e, (_, split) in zip(entries, listed, strict=True)]
        groups = Manifest(root, entries, {}).groups()
        leaking = {group[0].group for group in groups if len({entry.split for entry in group}) > 1}
        entries = [
            entry
            if entry.group is None or entry.group in leaking
            else replace(entry, status=KEPT, group=None, distance=None)
            for entry in entries
        ]
        manifest = _written(Manifest(root, entries, settings, is_across_splits=True), outputs)
    if unchecked := manifest.unchecked():
        said = " ".join(leaks.describe(manifest.leaks(), unchecked))
        raise InputError(f"{dataset}: {said} {outputs.folder / PAGE} has what was checked.")
    return manifest


def drawn_splits(count: int, rng: np.random.Generator, taken: Iterable[str] = ()) -> list[str]:
    """A split for each of `count` photos, so that with those `taken` they have the paper's shares.

    >>> sorted(drawn_splits(7, np.random.default_rng(0)))
    ['test', 'test', 'train', 'train', 'train', 'train', 'val']
    >>> drawn_splits(1, np.random.default_rng(0), ["train"])
    ['test']
    """
    have = Counter(taken)
    shares = np.cumsum(list(PAPER_SPLITS.values())) / sum(PAPER_SPLITS.values())
    sizes = np.diff(np.rint((count + have.total()) * shares).astype(int), prepend=0)
    lacking = (sizes - [have[name] for name in PAPER_SPLITS]).clip(min=0)
    return rng.permutation(np.repeat(list(PAPER_SPLITS), lacking))[:count].tolist()


def _settings(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    settings = {key: old if given[key] is None else given[key] for key, old in defaults.items()}
    if not 0 <= settings["max_distance"] <= grouping.MAX_ALLOWED_DISTANCE:
        raise InputError(f"The distance must be from 0 to {grouping.MAX_ALLOWED_DISTANCE} bits.")
    if settings.get("seed", 0) < 0:
        raise InputError("The seed must be 0 or more.")
    return settings


@contextmanager
def _claimed(out: StrPath, overwrite: bool) -> Iterator[tuple[Outputs, Manifest | None]]:
    folder = Path(out).expanduser()
    manifest, recorded = folder / MANIFEST, [folder / SPREADSHEET, folder / PAGE]
    with (outputs := Outputs(folder, "curate")).locked():
        if manifest.exists() and not overwrite:
            raise InputError(
                f"{folder}: already has {MANIFEST}. Choose another --out, or give --overwrite to "
                "bring it up to date."
            )
        earlier = Manifest.read(manifest) if manifest.exists() else None
        if earlier and not outputs.has_record:  # the first release kept none
            outputs.adopt([*recorded, *(folder / THUMBNAILS).glob(f"{'[0-9a-f]' * 16}.jpg")])
        outputs.check(recorded, overwrite)
        yield outputs, None if earlier and earlier.is_across_splits else earlier


def _hashed(root: Path, files: Sequence[str]) -> tuple[list[Entry], dict[int, Photo]]:
    hashed = hash_photos([root / file for file in files])
    photos = {at: photo for at, photo in enumerate(hashed) if isinstance(photo, Photo)}
    if not photos:
        raise InputError(f"{root}: holds no readable photo. {files[0]}: {hashed[0]}")

    def entry(file: str, photo: Photo | str) -> Entry:
        if isinstance(photo, str):
            return Entry(file, UNREADABLE, reason=photo)
        width, height = photo.size_wh
        return Entry(file, KEPT, width=width, height=height, phash=photo.phash[:HASH_BYTES].hex())

    return list(map(entry, files, hashed)), photos


def _grouped(
    entries: Sequence[Entry],
    photos: Mapping[int, Photo],
    max_distance: int,
    standing: Callable[[int], tuple[int, ...]] = lambda at: (),
) -> list[Entry]:
    grouped, positions = list(entries), list(photos)
    groups = grouping.groups_of([photo.phash for photo in photos.values()], max_distance)
    for number, group in enumerate(groups, start=1):
        members = [positions[at] for at in group]
        best = max(members, key=lambda at: (standing(at), photos[at].quality))
        for at in members:
            bits = grouping.distance(photos[best].phash, photos[at].phash)
            status = KEPT if at == best else DUPLICATE
            grouped[at] = replace(entries[at], status=status, group=number, distance=bits)
    return grouped


def _counted(
    entries: Sequence[Entry],
    people: Mapping[int, int],
    settings: Mapping[str, Any],
    detections: StrPath | None,
) -> list[Entry]:
    """`detect` looks only at files with an image's suffix, so the others are not judged."""
    kept = [at for at, entry in enumerate(entries) if entry.status == KEPT]
    unseen = {at: entries[at].file for at in kept if at not in people}
    unseen = {at: file for at, file in unseen.items() if names.is_image_name(file)}
    listed = some_of(list(unseen.values()))
    if unseen and detections is None:
        log.warning("Kept %s without counting their people. Give --detections for that.", listed)
    elif unseen:
        log.warning("%s: has nothing for %s, so they have no people.", detections, listed)
        people = dict.fromkeys(unseen, 0) | dict(people)
    counted = list(entries)
    for at in kept:
        status = SPARSE if is_sparse(people.get(at), settings) else KEPT
        counted[at] = replace(entries[at], people=people.get(at), status=status)
    return counted


def _overruled(entry: Entry, before: Entry | None) -> Entry:
    if before is None:
        return entry
    entry = replace(entry, phash=entry.phash or before.phash)
    return replace(entry, status=before.status, edited=True) if before.edited else entry


def _split(entries: Sequence[Entry], splits: Mapping[int, str], seed: int) -> list[Entry]:
    """A photo that is dropped for now keeps its split. A duplicate has its group's."""
    kept = [at for at, entry in enumerate(entries) if entry.status == KEPT]
    new = [at for at in kept if at not in splits]
    taken = [splits[at] for at in kept if at in splits]
    rng = np.random.default_rng([seed, len(taken)] if taken else seed)
    splits = dict(zip(new, drawn_splits(len(new), rng, taken), strict=True)) | dict(splits)
    return [
        entry
        if entry.status == DUPLICATE and not entry.edited
        else replace(entry, split=splits.get(at))
        for at, entry in enumerate(entries)
    ]


def _report_dropped(entries: Sequence[Entry], before: Mapping[int, Entry]) -> None:
    were_kept = [entries[at] for at in sorted(before) if before[at].status == KEPT]
    if copies := [entry.file for entry in were_kept if entry.status == DUPLICATE]:
        log.warning("No longer kept, as copies of other kept photos: %s.", some_of(copies))


def _written(manifest: Manifest, outputs: Outputs) -> Manifest:
    if skipped := [entry.file for entry in manifest.entries if entry.reason]:
        log.warning("Skipped as unreadable: %s. The manifest says why.", some_of(skipped))
    manifest.write(outputs)
    write_groups_page(manifest, outputs)
    return manifest
