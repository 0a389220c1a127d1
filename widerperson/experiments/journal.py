"""Detections as they are made, so that a study or `detect` goes on where it was stopped."""

import io
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from widerperson import sqlite
from widerperson.data import Floats
from widerperson.errors import InputError

JOURNAL_FORMAT_VERSION = 1
_CANNOT_WRITE = ("disk is full", "disk I/O error", "unable to open", "readonly")  # SQLite's words
_SCHEMA = """
CREATE TABLE study (fingerprint TEXT NOT NULL);
CREATE TABLE shots (
    job INTEGER, shot INTEGER, detections BLOB NOT NULL, figures TEXT NOT NULL,
    PRIMARY KEY (job, shot)
);
"""


@dataclass(frozen=True, eq=False)
class Shot:
    """What the detector found in one recording of one image, and what was measured on that."""

    detections: Floats  # rows of x1 y1 x2 y2 score
    figures: Mapping[str, Any] = field(default_factory=dict)


class Journal:
    """An SQLite file. A job's shots are stored together or not at all."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def read(self) -> dict[int, list[Shot]]:
        done: dict[int, list[Shot]] = {}
        rows = self._database.execute(
            "SELECT job, detections, figures FROM shots ORDER BY job, shot"
        )
        for job, table, figures in rows:
            done.setdefault(job, []).append(Shot(np.load(io.BytesIO(table)), json.loads(figures)))
        return done

    def add(self, job: int, shots: Sequence[Shot]) -> None:
        with self._database:
            for at, shot in enumerate(shots):
                np.save(table := io.BytesIO(), shot.detections)
                row = (job, at, table.getvalue(), json.dumps(shot.figures))
                self._database.execute("INSERT INTO shots VALUES (?, ?, ?, ?)", row)


@contextmanager
def open_journal(path: Path, fingerprint: str, overwrite: bool) -> Iterator[Journal]:
    """One that has the shots of another study is refused, unless `overwrite` empties it.

    The caller holds the lock of the folder's `Outputs`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path)) as database:
            sqlite.prepare(database, path, _SCHEMA, JOURNAL_FORMAT_VERSION)
            others = "SELECT 1 FROM study, shots WHERE fingerprint != ? LIMIT 1"
            if database.execute(others, [fingerprint]).fetchone() and not overwrite:
                raise InputError(
                    f"{path}: is for another detector, other data or other settings. Choose "
                    "another folder, or give --overwrite."
                )
            with database:
                if overwrite:
                    database.execute("DELETE FROM shots")
                database.execute("DELETE FROM study")
                database.execute("INSERT INTO study VALUES (?)", [fingerprint])
            yield Journal(database)
    except sqlite3.DatabaseError as error:
        if any(cause in str(error) for cause in _CANNOT_WRITE):
            raise InputError(
                f"{path}: cannot be written ({error}). If the disk is full, free some space: the "
                "finished images are kept, and the command goes on from there."
            ) from None
        raise InputError(
            f"{path}: is damaged, or is not a journal of ours ({error}), so not even --overwrite "
            "replaces it. Move it away, or choose another folder."
        ) from None


def fingerprint_of(path: Path) -> str | None:
    """None if there is no journal that can be read."""
    if path.is_file():
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as database:
            return next((each for (each,) in database.execute("SELECT * FROM study")), None)
    return None
