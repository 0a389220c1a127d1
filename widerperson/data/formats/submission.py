"""WiderPerson's submission: one `ID.txt` for each image, in a folder or a zip."""

from pathlib import Path, PurePath

from widerperson.data import limits, names
from widerperson.data.boxes import Floats, ImageId
from widerperson.data.detections import Detections, check_detections, check_total
from widerperson.data.parsing.bundles import read_texts, write_texts
from widerperson.data.parsing.text import format_counted_rows, parse_counted_rows
from widerperson.errors import InputError


def read_submission(path: Path) -> Detections:
    """The `.txt` files of a folder or zip. They may lie in a subfolder, but all in the same one."""
    found: dict[ImageId, Floats] = {}
    seen: dict[str, PurePath] = {}
    first: PurePath | None = None
    rows = 0
    for file, text in read_texts(path):
        first = first or file
        if file.parts[:-1] != first.parts[:-1]:
            raise InputError(
                f"{path}: has text files in several folders, such as {first} and {file}. "
                "Give the one folder that holds the detections."
            )
        if (twin := seen.setdefault(names.key(file.stem), file)) is not file:
            raise InputError(f"{path}: {twin} and {file} are for the same image. Remove one.")
        found[file.stem] = _parse(text, f"{path}/{file}")
        check_total(rows := rows + len(found[file.stem]), path)
    if not found:
        raise InputError(
            f"{path}: holds no detection files. Expected one ID.txt for each image, or Caltech's "
            "setNN/VNNN.txt."
        )
    return Detections.from_images(found, source=str(path))


def write_submission(detections: Detections, path: Path) -> None:
    """Write a zip if `path` ends in `.zip`, and otherwise a folder, which must not hold files."""
    texts = {
        f"{names.stem(name)}.txt": format_counted_rows(rows)
        for name, rows in detections.by_image().items()
    }
    if len(texts) < len(detections.image_ids):
        raise InputError(f"{path}: two images have the same name apart from its folder or suffix.")
    write_texts(texts, path)


def _parse(text: str, name: str) -> Floats:
    table, lines = parse_counted_rows(
        text, name, "x1 y1 x2 y2 score", limits.MAX_DETECTIONS_PER_IMAGE
    )
    check_detections(table, lambda row: f"{name}, line {lines[row]}")
    return table
