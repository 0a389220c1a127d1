"""Setting up an SQLite file of ours, whose schema has a version."""

import sqlite3
from pathlib import Path

from widerperson.errors import InputError


def prepare(database: sqlite3.Connection, path: Path, schema: str, version: int) -> None:
    """Give an empty database the schema, all at once. Refuse one from a later release."""
    if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        database.executescript(f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;")
    if database.execute("PRAGMA user_version").fetchone()[0] > version:
        raise InputError(f"{path}: has a later format. Upgrade widerperson to open it.")
