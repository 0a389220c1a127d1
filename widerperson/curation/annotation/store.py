"""The annotation database: each image's boxes, who changed them, and the votes on them."""

import json
import os
import sqlite3
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from rawlight.progress import printable
from widerperson.curation.annotation.merging import Box, Change, merge
from widerperson.curation.database import Database, now
from widerperson.errors import InputError

TODO, DRAFT, FINISHED, ACCEPTED, RETURNED = "todo", "draft", "finished", "accepted", "returned"
VOTERS, MAX_COMMENT = 3, 1000
_IS_AUTHOR = "EXISTS (SELECT 1 FROM edits WHERE image = images.id AND person = :person)"
_HAS_VOTED = (
    "EXISTS (SELECT 1 FROM votes WHERE image = images.id AND revision = images.revision "
    "AND person = :person)"
)
_MAY_VOTE = f"status = '{FINISHED}' AND NOT {_IS_AUTHOR} AND NOT {_HAS_VOTED} AS may_vote"


class StaleError(InputError):
    """The image has changed since the person saw it."""


class UnknownImageError(InputError):
    pass


class Store(Database):
    """An image's `revision` rises with each change, and a vote is for one revision."""

    KIND, APPLICATION_ID, VERSION = "an annotation database", 0x57504131, 1
    SCHEMA = """
    CREATE TABLE project (id TEXT NOT NULL, root BLOB NOT NULL);
    CREATE TABLE images (
        id INTEGER PRIMARY KEY, file TEXT NOT NULL UNIQUE, name TEXT NOT NULL UNIQUE,
        split TEXT NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
        bytes INTEGER NOT NULL, came_annotated INTEGER NOT NULL, status TEXT NOT NULL,
        revision INTEGER NOT NULL, is_dropped INTEGER NOT NULL
    );
    CREATE TABLE boxes (
        image INTEGER NOT NULL, id TEXT NOT NULL, class INTEGER NOT NULL,
        x1 REAL NOT NULL, y1 REAL NOT NULL, x2 REAL NOT NULL, y2 REAL NOT NULL, UNIQUE (image, id)
    );
    CREATE TABLE edits (
        image INTEGER NOT NULL, person TEXT NOT NULL, time TEXT NOT NULL,
        changes TEXT NOT NULL
    );
    CREATE INDEX authors ON edits (image, person);
    CREATE TABLE votes (
        image INTEGER, revision INTEGER, person TEXT, time TEXT NOT NULL,
        is_correct INTEGER NOT NULL, comment TEXT NOT NULL, PRIMARY KEY (image, revision, person)
    );
    """

    @property
    def root(self) -> Path:
        """Where the photos were when it was last served."""
        return Path(os.fsdecode(self._project()["root"]))

    @property
    def id(self) -> str:
        return self._project()["id"]

    def _project(self) -> sqlite3.Row:
        with self.transaction() as db:
            if not (row := db.execute("SELECT * FROM project").fetchone()):
                raise InputError(f"{self.path}: has no photos yet.")
        return row

    def listing(self, person: str = "") -> list[dict[str, Any]]:
        with self.transaction() as db:
            query = f"SELECT *, {_MAY_VOTE} FROM images WHERE NOT is_dropped ORDER BY id"
            return list(map(dict, db.execute(query, dict(person=person))))

    def image(self, image: int, person: str = "") -> dict[str, Any]:
        with self.transaction() as db:
            return _state(db, image, person)

    def change(self, image: int, person: str, changes: Sequence[Change]) -> dict[str, Any]:
        """The image afterwards, with `notices` and `renamed` as `merge` gives them."""
        with self.transaction(writes=True) as db:
            _row(db, image, person)
            before = boxes_of(db, image)
            merged = merge(before, changes)
            if merged.boxes != before:
                db.execute("DELETE FROM boxes WHERE image = ?", [image])
                add_boxes(db, image, merged.boxes)
                _revise(db, image, person, DRAFT, changes)
            return _state(db, image, person) | dict(notices=merged.notices, renamed=merged.renamed)

    def finish(self, image: int, person: str, revision: object) -> dict[str, Any]:
        """Hand an image in for review. One with no boxes is then known to have no people."""
        with self.transaction(writes=True) as db:
            if _current(db, image, person, revision)["status"] not in (FINISHED, ACCEPTED):
                _revise(db, image, person, FINISHED, [])
            return _state(db, image, person)

    def vote(
        self, image: int, person: str, revision: object, is_correct: bool, comment: str
    ) -> dict[str, Any]:
        """A majority of the VOTERS against sends it back. It is accepted once all have voted."""
        if len(comment) > MAX_COMMENT:
            raise InputError(f"A comment can have {MAX_COMMENT:,} characters at most.")
        with self.transaction(writes=True) as db:
            if not _current(db, image, person, revision)["may_vote"]:
                raise StaleError("You can vote once, on a finished image that you did not work on.")
            vote = [image, revision, person, now(), is_correct, printable(comment)]
            db.execute("INSERT INTO votes VALUES (?, ?, ?, ?, ?, ?)", vote)
            query = "SELECT is_correct FROM votes WHERE image = ? AND revision = ?"
            votes = [row[0] for row in db.execute(query, [image, revision])]
            status = ACCEPTED if len(votes) >= VOTERS else FINISHED
            status = RETURNED if votes.count(0) > VOTERS / 2 else status
            db.execute("UPDATE images SET status = ? WHERE id = ?", [status, image])
            return _state(db, image, person)


def boxes_of(db: sqlite3.Connection, image: int) -> dict[str, Box]:
    """In the order in which they were made."""
    query = "SELECT id, class, x1, y1, x2, y2 FROM boxes WHERE image = ? ORDER BY rowid"
    return {name: tuple(box) for name, *box in db.execute(query, [image])}


def add_boxes(db: sqlite3.Connection, image: int, boxes: dict[str, Box]) -> None:
    rows = ((image, name, *box) for name, box in boxes.items())
    db.executemany("INSERT INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def _row(db: sqlite3.Connection, image: int, person: str) -> dict[str, Any]:
    query = f"SELECT *, {_MAY_VOTE} FROM images WHERE id = :image"
    if not (row := db.execute(query, dict(image=min(image, 2**62), person=person)).fetchone()):
        raise UnknownImageError("There is no such image.")
    return dict(row)


def _current(db: sqlite3.Connection, image: int, person: str, revision: object) -> dict[str, Any]:
    if (row := _row(db, image, person))["revision"] != revision:
        raise StaleError("Someone has changed this image. Look at it again first.")
    return row


def _revise(
    db: sqlite3.Connection, image: int, person: str, status: str, changes: Sequence[Change]
) -> None:
    db.execute(
        "UPDATE images SET status = ?, revision = revision + 1 WHERE id = ?", [status, image]
    )
    record = [image, person, now(), json.dumps(list(map(astuple, changes)))]
    db.execute("INSERT INTO edits VALUES (?, ?, ?, ?)", record)


def _state(db: sqlite3.Connection, image: int, person: str) -> dict[str, Any]:
    """A round's votes are shown once it is decided, and stay while what they name is mended."""
    state = _row(db, image, person)
    last = "SELECT max(revision) FROM votes WHERE image = :image"
    query = f"SELECT * FROM votes WHERE image = :image AND revision = ({last})"
    votes = list(map(dict, db.execute(query, dict(image=image))))
    is_against = sum(not vote["is_correct"] for vote in votes) > VOTERS / 2
    is_decided = state["status"] == ACCEPTED or (is_against and state["status"] != FINISHED)
    authors = db.execute("SELECT DISTINCT person FROM edits WHERE image = ?", [image])
    return state | dict(
        boxes=list(boxes_of(db, image).items()),
        authors=[row["person"] for row in authors],
        votes_cast=sum(vote["revision"] == state["revision"] for vote in votes),
        votes=votes if is_decided else [],
    )
