"""WiderPerson's submission: one `ID.txt` for each image, in a folder or a zip."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath, PurePosixPath

from widerperson.data import limits, names
from widerperson.data.model import Detections, Floats, ImageId, check_detections
from widerperson.data.text import (
    check_size,
    decode,
    format_counted_rows,
    parse_counted_rows,
    read_text,
)
from widerperson.errors import InputError
from widerperson.files import atomic


def read_submission(path: Path) -> Detections:
    """The `.txt` files of a folder or zip. They may lie in a subfolder, but all in the same one."""
    found: dict[ImageId, Floats] = {}
    seen: dict[str, PurePath] = {}
    first: PurePath | None = None
    for file, text in _folder_texts(path) if path.is_dir() else _zip_texts(path):
        first = first or file
        if file.parent != first.parent:
            raise InputError(
                f"{path}: has text files in several folders, such as {first} and {file}. "
                "Give the one folder that holds the detections."
            )
        if (twin := seen.setdefault(names.key(file.stem), file)) is not file:
            raise InputError(f"{path}: {twin} and {file} are for the same image. Remove one.")
        found[file.stem] = _parse(text, path / file)
    if not found:
        raise InputError(f"{path}: holds no detection files. Expected one ID.txt for each image.")
    return Detections.from_images(found, source=str(path))


def write_submission(detections: Detections, path: Path) -> None:
    """Write a zip if `path` ends in `.zip`, and otherwise a folder, which must not hold files."""
    texts = {
        f"{names.stem(name)}.txt": format_counted_rows(rows)
        for name, rows in detections.by_image().items()
    }
    if len(texts) < len(detections.image_ids):
        raise InputError(f"{path}: two images have the same name apart from its folder or suffix.")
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
                (temporary / file_name).write_text(text, encoding="utf-8")


def _parse(text: str, name: Path) -> Floats:
    table, lines = parse_counted_rows(
        text, name, "x1 y1 x2 y2 score", limits.MAX_DETECTIONS_PER_IMAGE
    )
    check_detections(table, lambda row: f"{name}, line {lines[row]}")
    return table


def _is_detection_file(file: PurePath) -> bool:
    return file.suffix.lower() == ".txt" and not names.is_clutter(file)


def _folder_texts(folder: Path) -> Iterator[tuple[PurePath, str]]:
    for path in sorted(folder.rglob("*")):
        if _is_detection_file(file := path.relative_to(folder)):
            yield file, read_text(path)


def _zip_texts(path: Path) -> Iterator[tuple[PurePath, str]]:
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
            for member in members:
                file = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
                if _is_detection_file(file) and not member.is_dir():
                    check_size(member.file_size, limits.MAX_TEXT_BYTES, path / file)
                    with archive.open(member) as stream:  # a bounded read: sizes can lie
                        yield file, decode(stream.read(member.file_size + 1), path / file)
    # zipfile raises RuntimeError for a password, and for a compression that it does not know.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: cannot be read as a zip ({error}).") from None
