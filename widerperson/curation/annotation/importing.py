"""Bringing photos, and any boxes of theirs, into the database. Work in it is never replaced."""

import filecmp
import logging
import os
import secrets
import sqlite3
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from widerperson.curation.annotation.sources import PLAIN_NAME, Item, Source
from widerperson.curation.annotation.store import FINISHED, TODO, Store, add_boxes
from widerperson.curation.files import BAD_NAME, is_text
from widerperson.data import names
from widerperson.data.images import checked_size_wh, image_exists, stated_size_wh, stored_bytes
from widerperson.errors import InputError, some_of
from widerperson.progress import track

log = logging.getLogger(__name__)

_SAMPLED = 20  # photos, to tell that a database is for this folder
Row = dict[str, Any]


def import_source(store: Store, source: Source, blank: bool = False) -> None:
    """Add the photos that are new, with their boxes unless `blank`, and follow up the others."""
    with store.transaction() as db:
        known = {row["file"]: dict(row) for row in db.execute("SELECT * FROM images")}
    source = _spelled_as(source, known)
    _require_same_photos(store, source.root, list(known.values()))
    if blank and any(row["came_annotated"] for row in known.values()):
        raise InputError(f"{store.path}: already has a dataset's boxes. Give another --database.")
    first = {item.file: item for item in reversed(source.items)}  # a photo may be in two splits
    new = [item for item in source.items if item.file not in known and first[item.file] is item]
    with ThreadPoolExecutor() as pool:
        checking = pool.map(partial(_size, source.root), new)
        sizes = list(track(checking, "Checking photos", len(new)))
    if faults := [size for size in sizes if isinstance(size, str)]:
        if len(faults) == len(new) and not known:
            raise InputError(f"No photo can be read. {faults[0]}")
        log.warning("Skipped %d photos. %s", len(faults), some_of(faults))
    taken = {names.key(row["name"]).lower() for row in known.values()}
    with store.transaction(writes=True) as db:
        if not db.execute("UPDATE project SET root = ?", [os.fsencode(source.root)]).rowcount:
            project = [secrets.token_hex(8), os.fsencode(source.root)]
            db.execute("INSERT INTO project VALUES (?, ?)", project)
        _follow(db, source, list(known.values()))
        for item, size_wh in zip(new, sizes, strict=True):
            if not isinstance(size_wh, str):
                _add(db, source.root, item, _free_name(item.file, taken), size_wh, blank)
        if not db.execute("SELECT 1 FROM images WHERE NOT is_dropped").fetchone():
            raise InputError(f"{source.root}: has none of the photos of {store.path}.")


def _spelled_as(source: Source, known: Iterable[str]) -> Source:
    """A copy to or from a Mac can change the form of a name's accents. It is the same photo."""
    before = {names.composed(file): file for file in known}

    def spelled(file: str) -> str:
        return before.get(names.composed(file), file)

    items = [replace(item, file=spelled(item.file)) for item in source.items]
    return Source(source.root, items, source.dropped and set(map(spelled, source.dropped)))


def _follow(db: sqlite3.Connection, source: Source, known: Sequence[Row]) -> None:
    """A photo that is gone, or that the manifest drops, is set aside until it comes back."""
    listed = {item.file: item.split for item in source.items}
    changed: dict[str, list[str]] = {}
    for row in known:
        file, path = row["file"], source.root / row["file"]
        is_there = image_exists(path)
        is_unwanted = file in (source.dropped or ()) or (row["is_dropped"] and file not in listed)
        now = dict(
            is_dropped=bool(is_unwanted or not is_there),
            split=row["split"] if source.dropped is None else listed.get(file, row["split"]),
            bytes=stored_bytes(path) if is_there else row["bytes"],
        )
        for key in (key for key, value in now.items() if value != row[key]):
            db.execute(f"UPDATE images SET {key} = ? WHERE id = ?", [now[key], row["id"]])
            if now[key]:  # coming back needs no warning
                changed.setdefault(key, []).append(file)
    for key, what in (
        ("is_dropped", "Set aside, as gone or no longer kept; their boxes stay in the database"),
        ("split", "Moved to another split, as the manifest says"),
        ("bytes", "Changed on disk since they came in, so check their boxes"),
    ):
        if key in changed:
            log.warning("%s: %s.", what, some_of(changed[key]))


def _require_same_photos(store: Store, root: Path, known: Sequence[Row]) -> None:
    """The folder may have moved, but another one's photos must not be given these boxes."""
    if not known or (before := store.root) == root:
        return
    present = [row for row in known if not row["is_dropped"]]
    sample = present[:: max(1, len(present) // _SAMPLED)]
    if not all(_is_same(before / row["file"], root / row["file"], row) for row in sample):
        raise InputError(f"{store.path}: is for the photos in {before}. Give another --database.")


def _is_same(before: Path, now: Path, row: Row) -> bool:
    if before.is_file() and now.is_file():
        return filecmp.cmp(before, now, shallow=False)
    is_as_long = image_exists(now) and stored_bytes(now) == row["bytes"]
    return is_as_long and stated_size_wh(now) == (row["width"], row["height"])


def _size(root: Path, item: Item) -> tuple[int, int] | str:
    """Or else what is wrong with the photo."""
    if not is_text(item.file):
        return f"{item.file!a}: {BAD_NAME}"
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
    options = chain([stem] if PLAIN_NAME.fullmatch(stem) else [], numbers)
    name = next(option for option in options if names.key(option).lower() not in taken)
    taken.add(names.key(name).lower())
    return name


def _add(
    db: sqlite3.Connection, root: Path, item: Item, name: str, size_wh: tuple[int, int], blank: bool
) -> None:
    boxes = None if blank else item.boxes
    photo = [item.file, name, item.split, *size_wh, stored_bytes(root / item.file)]
    progress = [boxes is not None, TODO if boxes is None else FINISHED]
    query = "INSERT INTO images VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0)"
    if (image := db.execute(query, photo + progress).lastrowid) and boxes is not None:
        add_boxes(db, image, {str(at): tuple(box) for at, box in enumerate(boxes.tolist())})
