"""The leaderboard's database. It has scores and curves, and none of the held-out boxes."""

import json
import sqlite3
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, ClassVar

from widerperson.curation.database import Database, now
from widerperson.errors import InputError

PER_DAY = 3


class OverLimitError(InputError):
    pass


@dataclass(frozen=True)
class Contest:
    title: str
    truth_sha256: str
    protocol: str
    images: int
    ranked_by: str  # a subset
    per_day: int = PER_DAY  # the submissions that each person has
    split: str | None = None  # this and the next as the host gave them, if at all
    person_category: str | None = None


@dataclass(frozen=True)
class Submission:
    """Two that are equal are one that was sent twice."""

    person: str
    method: str
    is_anonymous: bool
    upload_sha256: str


@dataclass(frozen=True)
class Standing:
    """All that the public may know of one. An anonymous one has no person and no method."""

    number: int
    rank: int  # equal scores share one
    person: str | None
    method: str | None
    date: str
    subsets: Mapping[str, Mapping[str, Any]]  # as in a result, each with its `curve`
    warnings: Sequence[str]


class Board(Database):
    KIND, APPLICATION_ID, VERSION = "a leaderboard's database", 0x57504C31, 3
    SCHEMA = f"""
    CREATE TABLE contest (
        title TEXT NOT NULL, truth_sha256 TEXT NOT NULL, protocol TEXT NOT NULL,
        images INTEGER NOT NULL, ranked_by TEXT NOT NULL,
        per_day INTEGER NOT NULL DEFAULT {PER_DAY}, split TEXT, person_category TEXT
    );
    CREATE TABLE entries (
        number INTEGER PRIMARY KEY, person TEXT NOT NULL, method TEXT NOT NULL,
        is_anonymous INTEGER NOT NULL, time TEXT NOT NULL, result TEXT NOT NULL,
        is_withdrawn INTEGER NOT NULL DEFAULT 0, upload_sha256 TEXT
    );
    """
    UPGRADES: ClassVar = {
        2: (
            f"ALTER TABLE contest ADD COLUMN per_day INTEGER NOT NULL DEFAULT {PER_DAY}",
            "ALTER TABLE entries ADD COLUMN upload_sha256 TEXT",
        ),
        3: (
            "ALTER TABLE contest ADD COLUMN split TEXT",
            "ALTER TABLE contest ADD COLUMN person_category TEXT",
        ),
    }

    def hold(self, contest: Contest) -> None:
        """Scores from other annotations, or by other rules, are never ranked together."""
        with self.transaction(writes=True) as db:
            query = "SELECT 1 FROM contest, entries WHERE truth_sha256 != ? OR protocol != ?"
            if db.execute(query, [contest.truth_sha256, contest.protocol]).fetchone():
                raise InputError(
                    f"{self.path}: has entries that were scored against other annotations, or by "
                    "another protocol. Give the truth, --split, --person-category and --protocol "
                    "that it had. For a new contest, give another --database."
                )
            db.execute("DELETE FROM contest")
            db.execute("INSERT INTO contest VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(contest))

    def held_contest(self) -> Contest | None:
        """None before the first start."""
        with self.transaction() as db:
            row = db.execute("SELECT * FROM contest").fetchone()
        return Contest(**row) if row else None

    @property
    def contest(self) -> Contest:
        if not (contest := self.held_contest()):
            raise InputError(f"{self.path}: has never been served.")
        return contest

    def entry_of(self, submission: Submission) -> dict[str, Any] | None:
        """The result that it already has, with its `entry` number, unless that was withdrawn."""
        query = """SELECT number, result FROM entries WHERE NOT is_withdrawn
            AND (person, method, is_anonymous, upload_sha256) = (?, ?, ?, ?)"""
        with self.transaction() as db:
            row = db.execute(query, astuple(submission)).fetchone()
        return json.loads(row["result"]) | dict(entry=row["number"]) if row else None

    def require_turn(self, person: str) -> None:
        with self.transaction() as db:
            _require_turn(db, person)

    def add(self, submission: Submission, result: Mapping[str, Any]) -> int:
        """The new entry's number."""
        with self.transaction(writes=True) as db:
            _require_turn(db, submission.person)
            query = "SELECT 1 FROM contest WHERE truth_sha256 = ? AND protocol = ?"
            if not db.execute(query, [result["truth_sha256"], result["protocol"]]).fetchone():
                raise InputError(
                    "This board's database has since been started with other annotations, or "
                    "another protocol. Ask its host to start this server again."
                )
            query = """INSERT INTO entries
                (person, method, is_anonymous, upload_sha256, time, result)
                VALUES (?, ?, ?, ?, ?, ?)"""
            row = [*astuple(submission), now(), json.dumps(result)]
            return db.execute(query, row).lastrowid or 0

    def withdraw(self, number: int) -> None:
        """It is no longer shown, and still counts towards its day's limit."""
        with self.transaction(writes=True) as db:
            query = "UPDATE entries SET is_withdrawn = 1 WHERE number = ?"
            if not db.execute(query, [min(abs(number), 2**62)]).rowcount:
                raise InputError(f"{self.path}: has no entry {number}.")

    def ranking(self) -> list[Standing]:
        """From the lowest MR, and the earlier first on a tie."""
        subset = self.contest.ranked_by
        with self.transaction() as db:
            rows = db.execute("SELECT * FROM entries WHERE NOT is_withdrawn ORDER BY number")
            results = [(json.loads(row["result"]), row) for row in rows]
        scored = sorted(
            ((result["subsets"][subset]["mr_percent"], result, row) for result, row in results),
            key=lambda entry: entry[0],
        )
        rates = [rate for rate, *_ in scored]
        return [
            Standing(
                row["number"],
                1 + bisect_left(rates, rate),
                None if row["is_anonymous"] else row["person"],
                None if row["is_anonymous"] else row["method"],
                row["time"][:10],
                result["subsets"],
                result["warnings"],
            )
            for rate, result, row in scored
        ]


def _require_turn(db: sqlite3.Connection, person: str) -> None:
    [(per_day,)] = db.execute("SELECT per_day FROM contest")
    query = "SELECT count(*) FROM entries WHERE person = ? AND time >= ?"
    if db.execute(query, [person, now()[:10]]).fetchone()[0] >= per_day:
        raise OverLimitError(
            f"You have reached today's limit of {per_day}. A new day starts at midnight UTC."
        )
