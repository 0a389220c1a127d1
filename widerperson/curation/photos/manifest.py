"""The manifest: what became of each file, as JSON for `annotate` and as CSV for people."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from widerperson.curation.photos.hashing import HASH_BYTES
from widerperson.curation.photos.leaks import Leak, find_leaks, split_sizes
from widerperson.data.parsing.json_files import read_json
from widerperson.data.parsing.records import Record, records
from widerperson.errors import InputError
from widerperson.files import write_json
from widerperson.outputs import Outputs
from widerperson.report import Table
from widerperson.version import __version__

MANIFEST_FORMAT_VERSION = 1
MANIFEST, SPREADSHEET = "manifest.json", "manifest.csv"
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
    edited: bool | None = None  # its status is the user's
    phash: str | None = None  # upright, in hexadecimal; tells the photo under another name


@dataclass(frozen=True)
class Manifest:
    root: Path
    entries: Sequence[Entry]
    settings: dict[str, Any]
    gone: Sequence[Entry] = ()  # no longer in the folder
    is_across_splits: bool = False  # a check of a dataset, which drops nothing from its splits

    def groups(self) -> list[list[Entry]]:
        """Each with its best copy first."""
        groups: dict[int, list[Entry]] = {}
        for entry in sorted(self.entries, key=lambda e: (e.status == DUPLICATE, bool(e.edited))):
            if entry.group is not None:
                groups.setdefault(entry.group, []).append(entry)
        return [groups[number] for number in sorted(groups)]

    def leaks(self) -> list[Leak]:
        return find_leaks([(entry.split or "", entry.group) for entry in self.entries])

    def unchecked(self) -> list[str]:
        """A sentence for each split with images that could not be read."""
        sentences = []
        for split, size in split_sizes(entry.split or "" for entry in self.entries).items():
            if unread := [entry for entry in self.entries if entry.reason and entry.split == split]:
                sentences.append(
                    f"{split} was not checked{'' if len(unread) == size else ' in full'}: "
                    f"{len(unread):,} of its {size:,} images cannot be read. "
                    f"{self.root / unread[0].file}: {unread[0].reason}"
                )
        return sentences

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        counts = Counter(entry.status for entry in self.entries)
        counted = [e for e in self.entries if e.status == KEPT or self.is_across_splits]
        summary = {
            "format_version": MANIFEST_FORMAT_VERSION,
            "widerperson_version": __version__,
            "settings": self.settings,
            "counts": {status: counts[status] for status in STATUSES},
            "splits": split_sizes(entry.split or "" for entry in counted),
            "groups": len(self.groups()),
        }
        if self.is_across_splits:
            summary["leaks"] = list(map(asdict, self.leaks()))
        return summary

    def write(self, outputs: Outputs) -> None:
        """The JSON is for the user to edit, so it is not among the recorded outputs."""
        # Relative, so that the two folders can move together.
        root = Path(os.path.relpath(self.root.resolve(), outputs.folder.resolve())).as_posix()
        content = self.summary() | dict(root=root, images=_listed(self.entries))
        if self.gone:
            content["gone"] = _listed(self.gone)
        write_json(outputs.folder / MANIFEST, content, indent=1)
        columns = [field.name for field in fields(Entry) if field.name not in ("edited", "phash")]
        rows = [[getattr(entry, name) for name in columns] for entry in self.entries]
        outputs.write_text(outputs.folder / SPREADSHEET, Table("", "", columns, rows).to_csv())

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        return cls.of(records([read_json(path)], str(path))[0], path)

    @classmethod
    def of(cls, content: Record, path: Path) -> "Manifest":
        """A user may have edited each file's status and split."""
        if content.integer("format_version") > MANIFEST_FORMAT_VERSION:
            raise InputError(f"{path}: has a later format. Upgrade widerperson to read it.")
        entries = list(map(_entry, records(content.fields.get("images"), f"{path}, images")))
        gone = list(map(_entry, records(content.fields.get("gone", []), f"{path}, gone")))
        stated = content.child("settings")
        settings = {
            key: stated.number(key) if key == "min_score" else stated.integer(key)
            for key in ("max_distance", "seed", "min_people", "min_score")
            if stated.has(key)
        }
        return cls(
            (path.resolve().parent / content.text("root")).resolve(), entries, settings, gone
        )


def _listed(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    return [{k: v for k, v in asdict(entry).items() if v is not None} for entry in entries]


def _entry(record: Record) -> Entry:
    if (status := record.text("status")) not in STATUSES:
        raise record.error("status", f"one of {', '.join(STATUSES)}")
    if (split := record.fields.get("split")) not in SPLITS and status == KEPT:
        raise record.error("split", f"one of {', '.join(SPLITS)}")
    record.text("file")  # whose spaces count
    given: dict[str, Any] = {
        key: record.text(key) for key in ("reason", "phash") if record.has(key)
    }
    if "phash" in given and not re.fullmatch(f"[0-9a-f]{{{2 * HASH_BYTES}}}", given["phash"]):
        raise record.error("phash", "as `curate` wrote it")
    for key in filter(record.has, ("group", "distance", "people", "width", "height")):
        given[key] = record.integer(key)
    given |= dict(split=split if split in SPLITS else None, edited=record.flag("edited") or None)
    return Entry(record.fields["file"], status, **given)
