"""Detections as Ultralytics saves them with `save_txt=True save_conf=True`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from widerperson.data import limits, names
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import ImageId, Size, check_count, first_row
from widerperson.data.detections import Detections
from widerperson.data.formats.yolo import rows
from widerperson.data.formats.yolo.layout import NAME_FILES
from widerperson.data.images.sizes import known_sizes_wh
from widerperson.data.parsing.bundles import (
    first_fields,
    is_bundle,
    one_for_each_image,
    write_texts,
)
from widerperson.data.parsing.categories import Candidates
from widerperson.data.parsing.text import Line, parse_rows, split_rows
from widerperson.errors import InputError

_SAVE_SCORES = "Without scores there is no curve. Save the detections with save_conf=True."


def is_yolo_results(path: Path) -> bool:
    """By a first row that is a class and then fractions."""
    fields = first_fields(path, NAME_FILES) if is_bundle(path) else []
    with suppress(ValueError):
        return len(fields) >= 5 and all(-0.5 < float(field) < 1.5 for field in fields[1:5])
    return False


def read_results(path: Path, truth: Annotations | None, category_id: int | None) -> Detections:
    texts = dict(one_for_each_image(path, NAME_FILES))
    found = Candidates(path)
    ids, sizes_wh = _images([f"{names.stem(file.stem)}.jpg" for file in texts], truth, path)
    for (file, text), size_wh in zip(texts.items(), sizes_wh, strict=True):
        lines = split_rows(text, name := f"{path}/{file}")
        check_count(len(lines), limits.MAX_DETECTIONS_PER_IMAGE, name)
        lines = [_less_track(line, name) for line in lines]
        classes, boxes_xywh = rows.parse_boxes([(n, f[:-1]) for n, f in lines], name, size_wh)
        scores = parse_rows([(n, f[-1:]) for n, f in lines], name, "score", False)[:, 0]
        if (row := first_row(~((scores >= 0) & (scores <= 1)))) is not None:
            raise InputError(f"{name}, line {lines[row][0]}: ends in no score. {_SAVE_SCORES}")
        found.add(found.image(file), classes, boxes_xywh, scores)
    return found.people(ids, truth, category_id)


def write_results(detections: Detections, path: Path, truth: Annotations | None) -> None:
    tables = detections.by_image()
    _, sizes_wh = _images(list(tables), truth, detections.source)
    assert truth
    class_id = truth.person_class if 0 in truth.class_names else 0
    texts = {
        f"{names.stem(image.file_name)}.txt": rows.format_boxes(table, size_wh, class_id)
        for image, table, size_wh in zip(truth.images, tables.values(), sizes_wh, strict=True)
    }
    if len(texts) < len(tables):
        raise InputError(f"{path}: two images have one name, apart from folder and suffix.")
    write_texts(texts, path)


def _images(
    named: Sequence[ImageId], truth: Annotations | None, source: object
) -> tuple[list[ImageId], list[Size]]:
    """The id and the size of each of these images."""
    if not truth:
        raise InputError(
            f"{source}: YOLO's boxes are fractions of their images' sizes. Give the dataset as the "
            "truth (--truth)."
        )
    positions = names.locate(named, truth, str(source))
    sizes = known_sizes_wh(truth, positions)
    if lacking := [truth.images[at] for at in positions if at not in sizes]:
        raise InputError(
            f"{source}: YOLO's boxes are fractions of their images' sizes, and that of "
            f"{truth.image_path(lacking[0])} is unknown. Give the images with --images."
        )
    return [truth.images[at].id for at in positions], [sizes[at] for at in positions]


def _less_track(line: Line, name: str) -> Line:
    """A tracker puts its number after the score."""
    number, fields = line
    if len(fields) == 7 and fields[6].isdecimal():
        return number, fields[:6]
    if len(fields) == 5:
        raise InputError(f"{name}, line {number}: has a box and no score. {_SAVE_SCORES}")
    if len(fields) % 2:
        raise InputError(
            f"{name}, line {number}: expected {rows.BOX} score, or a polygon and a score. It has "
            f"{len(fields)} numbers, so it has keypoints or lacks the score. {_SAVE_SCORES}"
        )
    return line
