"""The rule for every command's output: a command replaces or deletes only what it wrote.

A hidden record in the folder has the name, size and checksum of each file that the command wrote.
A file that is not in it, or has changed since, is the user's, whatever its name.
"""

import json
import logging
import os
import zlib
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from rawlight.writing import atomic, blamed_on_file
from widerperson.errors import InputError
from widerperson.files import json_text, write_text

log = logging.getLogger(__name__)

RECORD_FORMAT_VERSION = 1


class Outputs:
    """One command's files in one folder, at any depth. Making this changes nothing.

    Args:
        command: names the record, so that several commands can share a folder.
        unrecorded: for a folder with no record, lists the files that their content shows to be
            this command's. Releases that kept no record wrote those.

    Use it like this::

        outputs = Outputs(out, "detect")
        with outputs.locked():
            outputs.check([out / "detections.json"], overwrite)  # before the work
            outputs.write_json(out / "detections.json", do_the_work())
    """

    def __init__(
        self, folder: Path, command: str, unrecorded: Callable[[], Iterable[Path]] = tuple
    ) -> None:
        self.folder, self._command, self._unrecorded = folder, command, unrecorded
        self._record = folder / f".widerperson-{command}.jsonl"
        self._is_saved = False

    def is_own(self, path: Path) -> bool:
        """Whether this command wrote the file, and nothing has changed it since."""
        known = self._checksums.get(self._name(path))
        if not known or path.is_symlink() or not path.is_file():
            return False
        return checksum(path) in known

    def own(self) -> list[Path]:
        return list(filter(self.is_own, (self.folder / name for name in self._checksums)))

    def check(self, paths: Iterable[Path], overwrite: bool = True) -> None:
        """Refuse if one of `paths` is the user's, or is this command's and not to be replaced."""
        taken = [path for path in paths if path.exists() or path.is_symlink()]
        if foreign := next((path for path in taken if not self.is_own(path)), None):
            raise InputError(
                f"{foreign}: `{self._command}` did not write this, or it has been changed since, "
                "so it is never replaced. Move it away, or choose another folder."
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

    def write_text(self, path: Path, text: str) -> None:
        with self.writing(path) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def write_json(self, path: Path, value: object, indent: int | None = None) -> None:
        self.write_text(path, json_text(value, indent))

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those of `paths` that are this command's, and the folders that this empties."""
        for path in list(filter(self.is_own, paths)):
            path.unlink()
            with suppress(OSError):  # at the first that is not empty
                for parent in path.relative_to(self.folder).parents[:-1]:
                    (self.folder / parent).rmdir()
            del self._checksums[self._name(path)]
        if self._record.exists():
            self._save()

    def clear(self) -> None:
        self.keep_only(())

    def keep_only(self, paths: Container[Path]) -> None:
        """Delete this command's other files, which an earlier run left."""
        recorded = (self.folder / name for name in self._checksums)
        self.remove([path for path in recorded if path not in paths])

    def move_to(self, folder: Path) -> None:
        """Move this command's files, with their record, to an empty folder."""
        for path in self.own():
            os.renames(path, folder / self._name(path))  # which removes the folders it empties
        if self._record.exists():
            os.renames(self._record, folder / self._record.name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Refuse if another such command is working in the folder. A kill frees the lock."""
        from filelock import FileLock, Timeout  # slow to import

        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._record.with_suffix(".lock"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"{self.folder}: another `{self._command}` is working on it. Wait for that, or "
                "choose another folder."
            ) from None
        except NotImplementedError:
            log.warning("%s: its file system has no locks. Run one command at a time.", self.folder)
        vars(self).pop("_checksums", None)  # the last holder may have added to the record
        self._is_saved = False
        try:
            yield
        finally:
            lock.release()

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    @cached_property
    def _checksums(self) -> dict[str, list[str]]:
        """By name. A file has two while it is being replaced."""
        if not self._record.is_file():
            return {self._name(path): [checksum(path)] for path in self._unrecorded()}
        known: dict[str, list[str]] = {}
        for line in self._record.read_bytes().splitlines():
            with suppress(ValueError, LookupError, AttributeError):  # a kill cut the line short
                entry = json.loads(line)
                if entry.get("format_version", 0) > RECORD_FORMAT_VERSION:
                    raise InputError(f"{self._record}: has a later format. Upgrade widerperson.")
                name, value = Path(entry["file"]), entry["checksum"]
                if not name.is_absolute() and ".." not in name.parts:
                    known.setdefault(entry["file"], []).append(value)
        return known

    def _add(self, name: str, value: str) -> None:
        if not self._is_saved:
            self._save()
        with blamed_on_file(self._record), self._record.open("a", encoding="utf-8") as record:
            record.write(json_text(dict(file=name, checksum=value)))
        self._checksums.setdefault(name, []).append(value)

    def _save(self) -> None:
        lines: list[object] = [dict(format_version=RECORD_FORMAT_VERSION)]
        for name, values in self._checksums.items():
            lines += [dict(file=name, checksum=value) for value in dict.fromkeys(values)]
        write_text(self._record, "".join(map(json_text, lines)))
        self._is_saved = True


def checksum(path: Path) -> str:
    """The size and the CRC-32, which is quick enough for a checkpoint of a gigabyte."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
        return f"{file.tell()}-{crc:08x}"


def is_our_json(path: Path, *keys: str) -> bool:
    """For `unrecorded`: whether a file is a JSON object with our version and all of `keys`."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(content, dict) and {"widerperson_version", *keys} <= content.keys()
