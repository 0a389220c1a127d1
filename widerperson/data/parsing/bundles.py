"""Many text files that belong together, in a folder or a zip."""

import lzma
import zipfile
import zlib
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath

from rawlight.paths import is_clutter
from rawlight.writing import atomic
from widerperson.data import limits, names
from widerperson.data.parsing.text import (
    START_BYTES,
    check_size,
    decode,
    first_fields,
    read_text,
    start_of,
)
from widerperson.errors import InputError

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


def first_fields_in(path: Path, skipped: Container[str] = ()) -> list[str]:
    """`first_fields` of the first file that has any."""
    starts = (start for file, start in _starts(path) if file.name.lower() not in skipped)
    return next(filter(None, map(first_fields, starts)), [])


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


def write_texts(texts: Mapping[str, str], path: Path) -> None:
    """Write a zip if `path` ends in `.zip`, and otherwise a folder, which must be new or empty."""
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


def _starts(path: Path) -> Iterator[tuple[PurePath, bytes]]:
    if path.is_dir():
        yield from ((file, start_of(path / file)) for file in _texts_under(path))
        return
    with _opened_zip(path) as (archive, members):
        yield from ((file, archive.open(member).read(START_BYTES)) for file, member in members)


def _texts_under(folder: Path) -> Iterator[PurePath]:
    return map(PurePath, names.files_named(folder, r".*\.txt"))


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
            texts = ((file, m) for file, m in named if m.filename.lower().endswith(".txt"))
            yield archive, [(file, m) for file, m in texts if not is_clutter(file)]
    # zipfile raises RuntimeError for a password, and for a compression that it does not know.
    except (*_DAMAGE, RuntimeError) as error:
        raise InputError(f"{path}: cannot be read as a zip ({error}).") from None
