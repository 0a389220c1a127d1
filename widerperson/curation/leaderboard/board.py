"""The leaderboard's database. It has scores and curves, and none of the held-out boxes."""

import json
import sqlite3
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from widerperson.curation.database import Database, now
from widerperson.errors import InputError


class OverLimitError(InputError):
    pass


@dataclass(frozen=True)
class Contest:
    title: str
    truth_sha256: str
    protocol: str
    images: int
    ranked_by: str  # a subset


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
    KIND, APPLICATION_ID, VERSION = "a leaderboard's database", 0x57504C31, 1
    SCHEMA = """
    CREATE TABLE contest (
        title TEXT NOT NULL, truth_sha256 TEXT NOT NULL, protocol TEXT NOT NULL,
        images INTEGER NOT NULL, ranked_by TEXT NOT NULL
    );
    CREATE TABLE entries (
        number INTEGER PRIMARY KEY, person TEXT NOT NULL, method TEXT NOT NULL,
        is_anonymous INTEGER NOT NULL, time TEXT NOT NULL, result TEXT NOT NULL,
        is_withdrawn INTEGER NOT NULL DEFAULT 0
    );
    """

    def hold(self, contest: Contest) -> None:
        """Scores from other annotations, or by other rules, are never ranked together."""
        with self.transaction(writes=True) as db:
            query = "SELECT 1 FROM contest, entries WHERE truth_sha256 != ? OR protocol != ?"
            if db.execute(query, [contest.truth_sha256, contest.protocol]).fetchone():
                raise InputError(
                    f"{self.path}: has entries that were scored against other annotations, or by "
                    "another protocol. Give another --database."
                )
            db.execute("DELETE FROM contest")
            db.execute("INSERT INTO contest VALUES (?, ?, ?, ?, ?)", astuple(contest))

    @property
    def contest(self) -> Contest:
        with self.transaction() as db:
            if not (row := db.execute("SELECT * FROM contest").fetchone()):
                raise InputError(f"{self.path}: has never been served.")
        return Contest(**row)

    def require_turn(self, person: str, per_day: int) -> None:
        with self.transaction() as db:
            _require_turn(db, person, per_day)

    def add(
        self, person: str, method: str, is_anonymous: bool, result: Mapping[str, Any], per_day: int
    ) -> int:
        """The new entry's number."""
        with self.transaction(writes=True) as db:
            _require_turn(db, person, per_day)
            query = "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, 0)"
            row = [person, method, is_anonymous, now(), json.dumps(result)]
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


def _require_turn(db: sqlite3.Connection, person: str, per_day: int) -> None:
    query = "SELECT count(*) FROM entries WHERE person = ? AND time >= ?"
    if db.execute(query, [person, now()[:10]]).fetchone()[0] >= per_day:
        raise OverLimitError(f"You have had today's {per_day}. A new day starts at midnight UTC.")
