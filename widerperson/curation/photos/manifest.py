"""The manifest: what became of each file, as JSON for `annotate` and as CSV for people."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from widerperson.data.records import read_json, records
from widerperson.errors import InputError
from widerperson.files import write_json, write_text
from widerperson.report.table import Table
from widerperson.version import __version__

MANIFEST_FORMAT_VERSION = 1
MANIFEST = "manifest.json"
STATUSES = KEPT, DUPLICATE, SPARSE, UNREADABLE = "kept", "duplicate", "sparse", "unreadable"
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Entry:
    file: str  # from the root, with forward slashes
    status: str
    split: str | None = None
    group: int | None = None  # shared by the copies of one photo
    distance: int | None = None  # in bits, from the best of its group
    people: int | None = None  # detected
    width: int | None = None
    height: int | None = None
    reason: str | None = None  # why it is unreadable


@dataclass(frozen=True)
class Manifest:
    root: Path
    entries: Sequence[Entry]
    settings: dict[str, Any]

    def groups(self) -> list[list[Entry]]:
        """Each with its best copy first."""
        groups: dict[int, list[Entry]] = {}
        for entry in sorted(self.entries, key=lambda entry: entry.status == DUPLICATE):
            if entry.group is not None:
                groups.setdefault(entry.group, []).append(entry)
        return [groups[number] for number in sorted(groups)]

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        counts = Counter(entry.status for entry in self.entries)
        return {
            "format_version": MANIFEST_FORMAT_VERSION,
            "widerperson_version": __version__,
            "settings": self.settings,
            "counts": {status: counts[status] for status in STATUSES},
            "splits": dict(Counter(e.split for e in self.entries if e.status == KEPT)),
            "groups": len(self.groups()),
        }

    def write(self, folder: Path) -> None:
        rows = [list(asdict(entry).values()) for entry in self.entries]
        table = Table("", "", [field.name for field in fields(Entry)], rows)
        write_text(folder / "manifest.csv", f"\ufeff{table.to_csv()}")  # the mark is for Excel
        # Relative, so that the two folders can move together.
        root = Path(os.path.relpath(self.root.resolve(), folder.resolve())).as_posix()
        listed = [
            {k: v for k, v in asdict(entry).items() if v is not None} for entry in self.entries
        ]
        write_json(folder / MANIFEST, self.summary() | dict(root=root, images=listed), indent=1)


def read_manifest(path: Path) -> tuple[Path, list[Entry]]:
    """The photos' folder, and each file's status and split, which a user may have edited."""
    [content] = records([read_json(path)], str(path))
    if content.integer("format_version") > MANIFEST_FORMAT_VERSION:
        raise InputError(f"{path}: has a later format. Upgrade widerperson to read it.")
    entries = []
    for record in records(content.fields.get("images"), f"{path}, images"):
        if (status := record.text("status")) not in STATUSES:
            raise record.error("status", f"one of {', '.join(STATUSES)}")
        if (split := record.fields.get("split")) not in SPLITS and status == KEPT:
            raise record.error("split", f"one of {', '.join(SPLITS)}")
        record.text("file")  # whose spaces count
        entries.append(Entry(record.fields["file"], status, split))
    return (path.resolve().parent / content.text("root")).resolve(), entries
