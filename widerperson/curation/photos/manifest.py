"""The manifest: what became of each file, as JSON for `annotate` and as CSV for people."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import msgspec

from widerperson.curation.photos.hashing import HASH_BYTES
from widerperson.curation.photos.leaks import Leak, find_leaks, split_sizes
from widerperson.data.parsing.json_files import read_json
from widerperson.errors import InputError
from widerperson.files import write_json
from widerperson.outputs import Outputs
from widerperson.report import Table
from widerperson.version import __version__

MANIFEST_FORMAT_VERSION = 1
MANIFEST, SPREADSHEET = "manifest.json", "manifest.csv"
STATUSES = KEPT, DUPLICATE, SPARSE, UNREADABLE = "kept", "duplicate", "sparse", "unreadable"
SPLITS = ("train", "val", "test")
_Hex = Annotated[str, msgspec.Meta(pattern=f"^[0-9a-f]{{{2 * HASH_BYTES}}}$")]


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
    phash: _Hex | None = None  # upright; tells the photo under another name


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
        """A user may have edited each file's status and split."""
        try:
            stored = msgspec.convert(read_json(path), _Stored, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(
                f"{path}: is not as `curate` writes it ({error}), so it is never replaced. Mend "
                "it, move it away, or upgrade widerperson if a later release wrote it."
            ) from None
        root = (path.resolve().parent / stored.root).resolve()
        is_check = "seed" not in stored.settings  # across splits, which draws nothing
        for entry in () if is_check else stored.images + stored.gone:
            allowed = SPLITS if entry.status == KEPT else (*SPLITS, None, "")
            if entry.status not in STATUSES or entry.split not in allowed:
                raise InputError(
                    f"{path}, {entry.file}: its status must be one of {', '.join(STATUSES)}, and "
                    f"its split one of {', '.join(SPLITS)}."
                )
        return cls(root, stored.images, stored.settings, stored.gone, is_check)


class _Stored(msgspec.Struct):
    format_version: Annotated[int, msgspec.Meta(le=MANIFEST_FORMAT_VERSION)]
    root: str
    settings: dict[str, int | float]
    images: list[Entry]
    gone: list[Entry] = []


def _listed(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    return [{k: v for k, v in asdict(entry).items() if v is not None} for entry in entries]
