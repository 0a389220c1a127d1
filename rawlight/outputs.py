"""The rule for every command's output: a command replaces or deletes only what it wrote.

A hidden record in the folder has the name, size and checksum of each file that the command wrote.
A file that is not in it, or has changed since, is the user's, whatever its name.
"""

import json
import logging
import os
import zlib
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from rawlight.errors import InputError
from rawlight.writing import atomic, blamed_on_file

log = logging.getLogger(__name__)

RECORD_FORMAT_VERSION = 1
_HEADER = json.dumps(dict(format_version=RECORD_FORMAT_VERSION))


class BusyError(InputError):
    """Another command holds the folder's lock."""


class Outputs:
    """One command's files in one folder, at any depth. Making this changes nothing.

    `command` names the record, so that several commands can share a folder::

        outputs = Outputs(out, "detect")
        with outputs.locked():
            outputs.check([out / "people.txt"], overwrite)  # before the work
            outputs.write_text(out / "people.txt", do_the_work())
    """

    PROGRAM = "rawlight"

    def __init__(self, folder: Path, command: str) -> None:
        self.folder, self._command = folder, command
        self._record = folder / f".{self.PROGRAM}-{command}.jsonl"

    @property
    def has_record(self) -> bool:
        return self._record.is_file()

    def is_own(self, path: Path) -> bool:
        """Whether this command wrote the file, and nothing has changed it since."""
        known = self._checksums.get(self._name(path))
        if not known or path.is_symlink() or not path.is_file():
            return False
        return checksum(path) in known

    def own(self) -> list[Path]:
        return list(filter(self.is_own, map(self._path, self._checksums)))

    def check(self, paths: Iterable[Path], overwrite: bool = True) -> None:
        """Refuse if one of `paths` is the user's, or is this command's and not to be replaced."""
        taken = [path for path in paths if path.exists() or path.is_symlink()]
        if foreign := next((path for path in taken if not self.is_own(path)), None):
            raise InputError(
                f"{foreign}: `{self._command}` did not write this, or it has been changed since, "
                "so it is never replaced. Move it away, or choose another name."
            )
        if taken and not overwrite:
            raise InputError(
                f"{self.folder}: already has {self._name(taken[0])}. Choose another folder, or "
                "give --overwrite."
            )

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """As `atomic`, for a file that is new or is this command's own."""
        self.check([path])
        with atomic(path) as temporary:
            yield temporary
            # Before the renaming, so that a kill leaves no file of ours out of the record.
            self._add(self._name(path), checksum(temporary))

    def write_bytes(self, path: Path, content: bytes) -> None:
        with self.writing(path) as temporary:
            temporary.write_bytes(content)

    def write_text(self, path: Path, text: str) -> None:
        self.write_bytes(path, text.encode())

    def adopt(self, paths: Iterable[Path]) -> None:
        """Record those of `paths` that are files, as they are now. The caller vouches for them.

        This is for what a library has just written, and for a folder from before the records.
        """
        for path in list(filter(Path.is_file, paths)):
            self._add(self._name(path), checksum(path))

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those of `paths` that are this command's, and the folders that this empties."""
        for path in list(filter(self.is_own, paths)):
            path.unlink()
            with suppress(OSError):  # at the first that is not empty
                for parent in Path(self._name(path)).parents[:-1]:
                    (self.folder / parent).rmdir()
            del self._checksums[self._name(path)]
        if self.has_record:
            known = self._checksums.items()
            lines = (_line(name, value) for name, values in known for value in sorted(values))
            with atomic(self._record) as temporary:
                temporary.write_text(_HEADER + "".join(lines), encoding="utf-8")

    def clear(self) -> None:
        self.keep_only(())

    def keep_only(self, paths: Container[Path]) -> None:
        """Delete this command's other files, which an earlier run left."""
        self.remove([path for path in map(self._path, self._checksums) if path not in paths])

    def move_to(self, folder: Path) -> None:
        """Move this command's files, with their record, to an empty folder."""
        for path in self.own():
            os.renames(path, folder / self._name(path))  # which removes the folders it empties
        if self.has_record:
            os.renames(self._record, folder / self._record.name)

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Refuse, or `wait`, while another such command works in the folder. A kill frees it."""
        from filelock import FileLock, Timeout  # slow to import

        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._record.with_suffix(".lock"))
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            raise BusyError(
                f"{self.folder}: another `{self._command}` is working on it. Wait for that, or "
                "choose another folder."
            ) from None
        except NotImplementedError:
            log.warning("%s: its file system has no locks. Run one command at a time.", self.folder)
        vars(self).pop("_checksums", None)  # the last holder may have added to the record
        try:
            yield
        finally:
            lock.release()

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _path(self, name: str) -> Path:
        return self.folder / name

    @cached_property
    def _checksums(self) -> dict[str, set[str]]:
        """By name. A file has two while it is being replaced."""
        known: dict[str, set[str]] = {}
        for line in self._record.read_bytes().splitlines() if self.has_record else ():
            with suppress(ValueError, LookupError, AttributeError):  # a kill cut the line short
                entry = json.loads(line)
                if entry.get("format_version", 0) > RECORD_FORMAT_VERSION:
                    raise InputError(f"{self._record}: has a later format. Upgrade widerperson.")
                name, value = Path(entry["file"]), entry["checksum"]
                if not name.is_absolute() and ".." not in name.parts:
                    known.setdefault(entry["file"], set()).add(value)
        return known

    def _add(self, name: str, value: str) -> None:
        """By appending, so that commands which write different files need no lock."""
        if value not in self._checksums.get(name, ()):
            self.folder.mkdir(parents=True, exist_ok=True)
            with blamed_on_file(self._record), self._record.open("a", encoding="utf-8") as record:
                record.write(("" if record.tell() else _HEADER) + _line(name, value))
            self._checksums.setdefault(name, set()).add(value)


def _line(name: str, value: str) -> str:
    """It starts with its line break, which also ends a line that a kill cut short."""
    return "\n" + json.dumps(dict(file=name, checksum=value))


def checksum(path: Path) -> str:
    """The size and the CRC-32, which is quick enough for a checkpoint of a gigabyte."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
        return f"{file.tell()}-{crc:08x}"
