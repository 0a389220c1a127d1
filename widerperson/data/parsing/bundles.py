"""Many text files that belong together, in a folder or a zip."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath

from rawlight.paths import is_clutter
from rawlight.writing import atomic
from widerperson.data import limits, names
from widerperson.data.boxes import Notes
from widerperson.data.parsing.text import (
    START_BYTES,
    check_size,
    decode,
    read_names,
    read_text,
    split_lines,
)
from widerperson.errors import InputError, some_of

# Each kind of compression has its own error. bzip2's is OSError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, ValueError)


def is_bundle(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def text_names(path: Path) -> list[PurePath]:
    """The `.txt` files at any depth, relative to `path`."""
    if path.is_dir():
        return list(_texts_under(path))
    with _opened_zip(path) as (_, members):
        return [file for file, _ in members]


def read_texts(
    path: Path, limit_bytes: int = limits.MAX_TEXT_BYTES
) -> Iterator[tuple[PurePath, str]]:
    """Each of `text_names` with its content, which may take up `limit_bytes`."""
    if path.is_dir():
        for file in _texts_under(path):
            yield file, read_text(path / file, limit_bytes)
        return
    with _opened_zip(path) as (archive, members):
        for file, member in members:
            check_size(member.file_size, limit_bytes, path / file)
            with archive.open(member) as stream:  # a bounded read: sizes can lie
                yield file, decode(stream.read(member.file_size + 1), path / file)


def first_fields(path: Path, skipped: Container[str] = ()) -> list[str]:
    """The first line of the first file that has one, by which a format is recognised."""
    for file, text in read_texts(path, limits.MAX_VIDEO_TEXT_BYTES):
        if file.name.lower() not in skipped and (lines := split_lines(text.lstrip()[:START_BYTES])):
            return lines[0][1]
    return []


def one_for_each_image(path: Path, skipped: Container[str] = ()) -> Iterator[tuple[PurePath, str]]:
    """`read_texts`, of files that are named for their images and all lie in one folder."""
    seen: dict[str, PurePath] = {}
    for file, text in read_texts(path):
        if file.name.lower() in skipped:
            continue
        if file.parts[:-1] != (first := next(iter(seen.values()), file)).parts[:-1]:
            raise InputError(
                f"{path}: has text files in several folders, such as {first} and {file}. "
                "Give the one folder that holds the detections."
            )
        if (twin := seen.setdefault(names.key(file.stem), file)) is not file:
            raise InputError(f"{path}: {twin} and {file} are for the same image. Remove one.")
        yield file, text


def unlisted(label_stems: Iterable[str], lists: Iterable[Path]) -> Notes:
    """A note on the label files whose image is in none of a dataset's lists."""
    listed = {names.key(name) for file in lists for name in read_names(file)}
    left = sorted(stem for stem in label_stems if names.key(stem) not in listed)
    return {f"left out {{}} label files that no split lists ({some_of(left)}).": len(left)}


def write_texts(texts: Mapping[str, str], path: Path) -> None:
    """Write a zip if `path` ends in `.zip`, and otherwise a folder, which must not hold files."""
    if path.is_dir() and any(path.iterdir()):
        raise InputError(f"{path}: the folder is not empty.")
    with atomic(path) as temporary:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
                for file_name, text in texts.items():
                    archive.writestr(file_name, text)
        else:
            temporary.mkdir()
            for file_name, text in texts.items():
                (temporary / file_name).parent.mkdir(exist_ok=True)
                (temporary / file_name).write_text(text, encoding="utf-8")


def _texts_under(folder: Path) -> Iterator[PurePath]:
    """In order, and one at a time, as a format is recognised by the first."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            yield from filter(_is_text, [PurePath(entry.name)])
        elif not is_clutter(PurePath(entry.name)):
            yield from (entry.name / file for file in _texts_under(folder / entry.name))


def _is_text(file: PurePath) -> bool:
    return file.name.lower().endswith(".txt") and not is_clutter(file)


@contextmanager
def _opened_zip(
    path: Path,
) -> Iterator[tuple[zipfile.ZipFile, list[tuple[PurePath, zipfile.ZipInfo]]]]:
    check_size(path.stat().st_size, limits.MAX_ARCHIVE_BYTES, path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > limits.MAX_ARCHIVE_FILES:
                raise InputError(
                    f"{path}: {len(members):,} files; the limit is {limits.MAX_ARCHIVE_FILES:,}."
                )
            unpacked = sum(member.file_size for member in members)
            check_size(unpacked, limits.MAX_ARCHIVE_BYTES, f"{path}, unpacked")
            named = ((PurePosixPath(m.filename.replace("\\", "/").lstrip("/")), m) for m in members)
            yield archive, [(file, m) for file, m in named if _is_text(file) and not m.is_dir()]
    # zipfile raises RuntimeError for a password, and for a compression that it does not know.
    except (*_DAMAGE, RuntimeError) as error:
        raise InputError(f"{path}: cannot be read as a zip ({error}).") from None
