"""Bringing photos, and any boxes of theirs, into the database. Work in it is never replaced."""

import filecmp
import logging
import os
import re
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.curation.annotation.store import FINISHED, TODO, Store, add_boxes
from widerperson.curation.photos.manifest import MANIFEST, is_manifest, read_kept
from widerperson.curation.sources import files_in, read_splits
from widerperson.data import ImageId, Role, names, release
from widerperson.data.formats import existing, split_names
from widerperson.data.images import checked_size_wh, stated_size_wh
from widerperson.data.model import Floats
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath
from widerperson.progress import track

log = logging.getLogger(__name__)

_SAMPLED = 20  # photos, to tell that a database is for this folder
_PLAIN_NAME = re.compile(r"\w[\w-]{0,99}", re.A)


@dataclass(frozen=True)
class Item:
    file: str  # from the root
    split: str
    id: ImageId | None = None  # in its dataset
    size_wh: tuple[int, int] | None = None  # as annotated
    boxes: Floats | None = None  # rows of class x1 y1 x2 y2; None if it is not annotated


def read_source(source: StrPath, split: str | None = None) -> tuple[Path, list[Item]]:
    """The photos of a manifest, of a dataset, or of a plain folder, whose split is `train`."""
    path = existing(source)
    if is_manifest(manifest := path / MANIFEST if path.is_dir() else path):
        root, kept = read_kept(manifest)
        items = [Item(file, own) for file, own in kept.items() if split in (None, own)]
    elif path.is_file() or split_names(path):
        root, items = _dataset(path, split)
    else:
        photos = filter(names.is_image_name, files_in(path))
        root, items = path.resolve(), [Item(file, split or "train") for file in photos]
    if not items:
        raise InputError(f"{source}: has no photos{f' in the split {split}' * bool(split)}.")
    for name in {item.split for item in items if not _PLAIN_NAME.fullmatch(item.split)}:
        raise InputError(f"A split's name has letters, digits, - and _, unlike {name!r}.")
    return root, items


def import_items(store: Store, root: Path, items: Sequence[Item], blank: bool = False) -> None:
    """Add those that are new, with their boxes unless `blank`. Bad photos are named and skipped."""
    known = {image["file"]: image for image in store.listing()}
    _require_same_photos(store, root, list(known.values()))
    new = list({item.file: item for item in items[::-1] if item.file not in known}.values())[::-1]
    with ThreadPoolExecutor() as pool:
        sizes = list(
            track(pool.map(lambda item: _size(root, item), new), "Checking photos", len(new))
        )
    if faults := [size for size in sizes if isinstance(size, str)]:
        if len(faults) == len(new) and not known:
            raise InputError(f"No photo can be read. {faults[0]}")
        log.warning("Skipped %d photos. %s", len(faults), some_of(faults))
    taken = {names.key(image["name"]).lower() for image in known.values()}
    with store.transaction(writes=True) as db:
        db.execute("DELETE FROM project")
        db.execute("INSERT INTO project VALUES (?)", [os.fsencode(root)])
        for item, size_wh in zip(new, sizes, strict=True):
            if not isinstance(size_wh, str):
                _add(db, item, _free_name(item.file, taken), size_wh, None if blank else item.boxes)


def _dataset(path: Path, split: str | None) -> tuple[Path, list[Item]]:
    splits, items = read_splits(path, split), []
    root = splits[0].root.resolve()
    for truth in splits:
        if objects := np.count_nonzero(truth.roles == Role.BACKGROUND):
            log.warning("%s: left out %d boxes of other objects.", truth.source, objects)
        truth = truth.of_rows(truth.roles != Role.BACKGROUND)
        table = np.column_stack([release.release_classes(truth), truth.boxes_xyxy])
        for image, rows in zip(truth.images, truth.rows_by_image(), strict=True):
            file = Path(os.path.relpath(truth.root.resolve() / image.path, root)).as_posix()
            boxes = table[rows] if truth.labelled else None
            items.append(Item(file, truth.split, image.id, image.size_wh, boxes))
    return root, items


def _require_same_photos(store: Store, root: Path, known: Sequence[dict[str, Any]]) -> None:
    """The folder may have moved, but another one's photos must not be given these boxes."""

    def is_there(image: dict[str, Any]) -> bool:
        with suppress(InputError):
            return stated_size_wh(root / image["file"]) == (image["width"], image["height"])
        return False

    if not known or (before := store.root) == root:
        return
    sample = known[:: max(1, len(known) // _SAMPLED)]
    is_copy = before.is_dir() and all(
        _same_file(before / i["file"], root / i["file"]) for i in sample
    )
    if not (is_copy if before.is_dir() else all(map(is_there, sample))):
        raise InputError(f"{store.path}: is for the photos in {before}. Give another --database.")


def _same_file(first: Path, second: Path) -> bool:
    return second.is_file() and (not first.is_file() or filecmp.cmp(first, second, shallow=False))


def _size(root: Path, item: Item) -> tuple[int, int] | str:
    if item.file != item.file.encode(errors="replace").decode():
        return f"{item.file!a}: its name is not valid text."
    try:
        size_wh = checked_size_wh(root / item.file)
    except InputError as error:
        return str(error)
    if item.size_wh not in (None, size_wh):
        return f"{root / item.file}: is {size_wh[0]}x{size_wh[1]}, unlike its annotation."
    return size_wh


def _free_name(file: str, taken: set[str]) -> str:
    """The image's id in an export, for good: its file's stem if that is plain, or else a number."""
    stem = names.stem(file)
    numbers = (f"{number:06d}" for number in count(len(taken) + 1))
    options = chain([stem] if _PLAIN_NAME.fullmatch(stem) else [], numbers)
    name = next(option for option in options if names.key(option).lower() not in taken)
    taken.add(names.key(name).lower())
    return name


def _add(
    db: sqlite3.Connection, item: Item, name: str, size_wh: tuple[int, int], boxes: Floats | None
) -> None:
    query = (
        "INSERT INTO images (file, name, split, width, height, status) VALUES (?, ?, ?, ?, ?, ?)"
    )
    status = TODO if boxes is None else FINISHED
    image = db.execute(query, [item.file, name, item.split, *size_wh, status]).lastrowid
    if image and boxes is not None:
        add_boxes(db, image, {str(at): tuple(box) for at, box in enumerate(boxes.tolist())})
