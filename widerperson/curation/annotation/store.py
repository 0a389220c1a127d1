"""The annotation database: each image's boxes, who changed them, and the votes on them."""

import json
import os
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from rawlight.progress import printable
from widerperson.curation.annotation.merging import Box, Change, Work, is_in_photo
from widerperson.curation.database import Database, now
from widerperson.errors import InputError

TODO, DRAFT, FINISHED, ACCEPTED, RETURNED = "todo", "draft", "finished", "accepted", "returned"
VOTERS, MAX_COMMENT = 3, 1000
_IMAGES = f"""SELECT *, status = '{FINISHED}'
    AND :person NOT IN (SELECT person FROM edits WHERE image = images.id)
    AND :person NOT IN (
        SELECT person FROM votes WHERE image = images.id AND revision = images.revision
    ) AS may_vote FROM images"""
_FATES = """CREATE TABLE fates (
    image INTEGER NOT NULL, suggestion TEXT NOT NULL, fate TEXT NOT NULL,
    PRIMARY KEY (image, suggestion)
)"""
_STEPS = "CREATE TABLE steps (id TEXT PRIMARY KEY, notices TEXT NOT NULL)"


class StaleError(InputError):
    """The image has changed since the person saw it."""


class UnknownImageError(InputError):
    pass


class Store(Database):
    """An image's `revision` rises with each change, and a vote is for one revision."""

    KIND, APPLICATION_ID, VERSION = "an annotation database", 0x57504131, 3
    SCHEMA = f"""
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
        changes TEXT NOT NULL, has_fates INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX authors ON edits (image, person);
    CREATE TABLE votes (
        image INTEGER, revision INTEGER, person TEXT, time TEXT NOT NULL,
        is_correct INTEGER NOT NULL, comment TEXT NOT NULL, PRIMARY KEY (image, revision, person)
    );
    {_FATES}; {_STEPS};
    """
    UPGRADES: ClassVar = {
        2: (_FATES, "ALTER TABLE edits ADD COLUMN has_fates INTEGER NOT NULL DEFAULT 0"),
        3: (_STEPS,),
    }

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

    def listing(self, person: str = "", since: Sequence[int] = ()) -> list[dict[str, Any]]:
        """Given an earlier `progress`, only the images that edits and votes have touched since."""
        touched = """AND id IN (SELECT image FROM edits WHERE rowid > :edit
            UNION ALL SELECT image FROM votes WHERE rowid > :vote)"""
        query = f"{_IMAGES} WHERE NOT is_dropped {touched if since else ''} ORDER BY id"
        given = dict(zip(("edit", "vote"), since, strict=False), person=person)
        with self.transaction() as db:
            return list(map(dict, db.execute(query, given)))

    def progress(self) -> tuple[int, int]:
        """The numbers of the latest edit and of the latest vote."""
        with self.transaction() as db:
            query = "SELECT (SELECT max(rowid) FROM edits), (SELECT max(rowid) FROM votes)"
            edit, vote = db.execute(query).fetchone()
        return edit or 0, vote or 0

    def image(self, image: int, person: str = "") -> dict[str, Any]:
        with self.transaction() as db:
            return _state(db, image, person)

    def change(
        self,
        image: int,
        person: str,
        step: str,
        changes: Sequence[Change],
        fate_changes: Sequence[Change] = (),
        reopens: object = None,
    ) -> dict[str, Any]:
        """Apply a step, and return the image afterwards, with the `notices` of any clashes.

        The id `step` is stored with the changes, in one transaction. A step that comes again, as
        after a lost reply, changes nothing and gets the same notices.

        A change to a finished or accepted image cancels its review. It is refused unless `reopens`
        is the state's `review`, which shows that the person has seen what they cancel.
        """
        with self.transaction(writes=True) as db:
            if known := db.execute("SELECT notices FROM steps WHERE id = ?", [step]).fetchone():
                return _state(db, image, person) | dict(notices=json.loads(known["notices"]))
            state = _state(db, image, person)
            before, work = dict(state["boxes"]), Work(dict(state["boxes"]), state["fates"])
            notices = work.merge(changes, fate_changes)
            if work.boxes != before:
                if state["review"] and reopens != state["review"]:
                    raise StaleError("This image is finished. To change it, reopen it first.")
                changed = {k: box for k, box in work.boxes.items() if box != before.get(k)}
                if strays_among(db, state, changed):
                    raise InputError("A box cannot lie wholly outside the photo.")
                db.execute("DELETE FROM boxes WHERE image = ?", [image])
                add_boxes(db, image, work.boxes)
                ids = [*changed, *(before.keys() - work.boxes.keys())]
                _revise(db, image, person, DRAFT, [(k, before.get(k), changed.get(k)) for k in ids])
            db.execute("DELETE FROM fates WHERE image = ?", [image])
            rows = ((image, *each) for each in work.fates.items())
            db.executemany("INSERT INTO fates VALUES (?, ?, ?)", rows)
            db.execute("INSERT INTO steps VALUES (?, ?)", [step, json.dumps(notices)])
            return _state(db, image, person) | dict(notices=notices)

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


def strays_among(
    db: sqlite3.Connection, image: Mapping[str, Any], boxes: Mapping[str, Box]
) -> list[str]:
    """The ids of those wholly outside the photo, except any that a dataset came with there."""
    size_wh = image["width"], image["height"]
    outside = [name for name, box in boxes.items() if not is_in_photo(box, *size_wh)]
    if not (outside and image["came_annotated"]):
        return outside
    imported = boxes_of(db, image["id"])
    query = "SELECT changes FROM edits WHERE image = ? ORDER BY rowid DESC"
    for (changes,) in db.execute(query, [image["id"]]):
        imported |= {name: before for name, before, _ in json.loads(changes)}
    return [
        name for name in outside if not (box := imported.get(name)) or is_in_photo(box, *size_wh)
    ]


def _current(db: sqlite3.Connection, image: int, person: str, revision: object) -> dict[str, Any]:
    if (state := _state(db, image, person))["revision"] != revision:
        raise StaleError("Someone has changed this image. Look at it again first.")
    return state


def _revise(
    db: sqlite3.Connection, image: int, person: str, status: str, changes: Sequence[object]
) -> None:
    """Each of `changes` is a box's id, the box before and the box after."""
    query = "UPDATE images SET status = ?, revision = revision + 1 WHERE id = ?"
    db.execute(query, [status, image])
    record = [image, person, now(), json.dumps(changes)]
    db.execute("INSERT INTO edits VALUES (?, ?, ?, ?, 1)", record)


def _state(db: sqlite3.Connection, image: int, person: str) -> dict[str, Any]:
    """A round's votes are shown once it is decided, and stay while what they name is mended.

    `cancelled` says whose change made the last round's votes void, until the next round has one.
    """
    given = dict(image=min(image, 2**62), person=person)
    if not (state := db.execute(f"{_IMAGES} WHERE id = :image", given).fetchone()):
        raise UnknownImageError("There is no such image.")
    last = "SELECT max(revision) FROM votes WHERE image = :image"
    query = f"SELECT * FROM votes WHERE image = :image AND revision = ({last})"
    votes = list(map(dict, db.execute(query, given)))
    is_against = sum(not vote["is_correct"] for vote in votes) > VOTERS / 2
    is_decided = state["status"] == ACCEPTED or (is_against and state["status"] != FINISHED)
    authors = db.execute("SELECT DISTINCT person FROM edits WHERE image = ?", [image])
    votes_cast = sum(vote["revision"] == state["revision"] for vote in votes)
    is_handed_in = state["status"] in (FINISHED, ACCEPTED)
    fates = db.execute("SELECT suggestion, fate FROM fates WHERE image = ?", [image])
    cancelled = None
    if votes and not (votes_cast or is_against):
        query = "SELECT person FROM edits WHERE image = ? ORDER BY rowid LIMIT 1 OFFSET ?"
        [(by,)] = db.execute(query, [image, votes[0]["revision"]])  # each revision has one edit
        cancelled = dict(by=by, votes=len(votes))
    return dict(
        state,
        boxes=list(boxes_of(db, image).items()),
        fates=dict(map(tuple, fates)),
        authors=[row["person"] for row in authors],
        votes_cast=votes_cast,
        votes=votes if is_decided else [],
        review=f"{state['revision']}.{votes_cast}" if is_handed_in else None,
        cancelled=cancelled,
    )
