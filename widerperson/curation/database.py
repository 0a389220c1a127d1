"""The servers' SQLite files, and the people who may write to them."""

import hashlib
import os
import secrets
import shutil
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from widerperson import sqlite
from widerperson.errors import InputError
from widerperson.files import StrPath

MAX_NAME = 80
_PEOPLE = "CREATE TABLE people (key TEXT PRIMARY KEY, name TEXT NOT NULL, token_sha256 TEXT);"


class Database:
    """A subclass gives the schema. Each transaction has a connection of its own, for threads."""

    KIND: ClassVar[str]
    APPLICATION_ID: ClassVar[int]  # so that one kind is never taken for another
    VERSION: ClassVar[int]
    SCHEMA: ClassVar[str]
    UPGRADES: ClassVar[Mapping[int, Sequence[str]]]  # the statements that lead to each version

    def __init__(self, path: StrPath, create: bool = False) -> None:
        self.path = self._file = Path(path).expanduser().absolute()
        if not (create or self.path.is_file()):
            raise InputError(f"{path}: no such file. Give the server's with --database.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        schema = f"{_PEOPLE} {self.SCHEMA} PRAGMA application_id = {self.APPLICATION_ID};"
        try:
            with closing(sqlite3.connect(self.path)) as connection:
                [(kind,)] = connection.execute("PRAGMA application_id")
                if kind != self.APPLICATION_ID and (self.path.stat().st_size or not create):
                    raise InputError(f"{path}: is not {self.KIND}. Give another --database.")
                sqlite.prepare(connection, self.path, schema, self.VERSION)
                [(version,)] = connection.execute("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: is not {self.KIND} ({error}).") from None
        try:
            if version < self.VERSION:
                self._upgrade()
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: could not be upgraded ({error}). It is unchanged.") from None

    def _upgrade(self) -> None:
        """All at once. A read-only file, such as a backup, is read through an upgraded copy."""
        if not all(os.access(path, os.W_OK) for path in (self.path, self.path.parent)):
            self._folder = TemporaryDirectory()  # which lasts as long as this object
            self._file = Path(self._folder.name, self.path.name)
            shutil.copyfile(self.path, self._file)
        with _transaction(self._file, writes=True) as db:
            [(version,)] = db.execute("PRAGMA user_version")  # another process may have come first
            for later in range(version + 1, self.VERSION + 1):
                for statement in self.UPGRADES[later]:
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {later}")

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """On disk once the block ends, or else not at all. Writers take turns."""
        if writes and self._file != self.path:
            raise InputError(f"{self.path}: is read-only. Work on a copy of it.")
        with _transaction(self._file, writes) as db:
            yield db

    def person_named(self, name: object) -> str:
        """As it was first spelled, so that one person is one however they type their name."""
        given, query = checked_name(name), "SELECT name FROM people WHERE key = ?"
        key = given.casefold()
        with self.transaction() as db:  # most requests need no turn at writing
            if known := db.execute(query, [key]).fetchone():
                return known["name"]
        with self.transaction(writes=True) as db:
            db.execute("INSERT OR IGNORE INTO people VALUES (?, ?, NULL)", [key, given])
            return db.execute(query, [key]).fetchone()["name"]

    def new_token(self, person: str) -> str:
        """It replaces any that the person had. Only its hash is kept."""
        token, name = secrets.token_hex(20), self.person_named(person)
        with self.transaction(writes=True) as db:
            db.execute("UPDATE people SET token_sha256 = ? WHERE name = ?", [_hash(token), name])
        return token

    def revoke_token(self, person: str) -> None:
        query = "UPDATE people SET token_sha256 = NULL WHERE key = ? AND token_sha256 IS NOT NULL"
        with self.transaction(writes=True) as db:
            if not db.execute(query, [checked_name(person).casefold()]).rowcount:
                raise InputError(f"{self.path}: {person} has no token.")

    def holder_of(self, token: str) -> str | None:
        with self.transaction() as db:
            query = "SELECT name FROM people WHERE token_sha256 = ?"
            row = db.execute(query, [_hash(token)]).fetchone()
        return row and row["name"]


def checked_name(name: object, what: str = "name") -> str:
    """With its spaces tidied."""
    text = unicodedata.normalize("NFC", " ".join(name.split())) if isinstance(name, str) else ""
    if not (0 < len(text) <= MAX_NAME and text.isprintable()):
        raise InputError(f"Give a {what} of 1 to {MAX_NAME} printable characters.")
    return text


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


@contextmanager
def _transaction(file: Path, writes: bool) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        yield connection
        connection.execute("COMMIT")


def _hash(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()
