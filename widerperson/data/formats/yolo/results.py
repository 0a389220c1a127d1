"""Detections as Ultralytics saves them with `save_txt=True save_conf=True`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from widerperson.data import names
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import ImageId, Size
from widerperson.data.detections import Detections
from widerperson.data.formats.yolo import rows
from widerperson.data.formats.yolo.layout import NAME_FILES
from widerperson.data.images.sizes import known_sizes_wh
from widerperson.data.parsing.bundles import (
    first_fields_in,
    is_bundle,
    one_for_each_image,
    write_texts,
)
from widerperson.data.parsing.categories import Candidates
from widerperson.errors import InputError


def is_yolo_results(path: Path) -> bool:
    """By a first row that is a class and then fractions."""
    fields = first_fields_in(path, NAME_FILES) if is_bundle(path) else []
    with suppress(ValueError):
        return len(fields) >= 5 and all(-0.5 < float(field) < 1.5 for field in fields[1:5])
    return False


def read_results(path: Path, truth: Annotations | None, category_id: int | None) -> Detections:
    texts = dict(one_for_each_image(path, NAME_FILES))
    ids, sizes_wh = _images([f"{names.stem(file.stem)}.jpg" for file in texts], truth, path)
    own = rows.parse(((f"{path}/{file}", text) for file, text in texts.items()), sizes_wh, True)
    found = Candidates(path)
    found.positions(ids)
    found.add(own.file_index, own.classes, own.boxes_xyxy, own.scores)
    return found.people(ids, truth, category_id)


def write_results(detections: Detections, path: Path, truth: Annotations | None) -> None:
    tables = detections.by_image()
    _, sizes_wh = _images(list(tables), truth, detections.source)
    assert truth
    names.check_distinct_stems([image.file_name for image in truth.images], path)
    class_id = truth.person_class if 0 in truth.class_names else 0
    texts = {
        f"{names.stem(image.file_name)}.txt": rows.format_boxes(table, size_wh, class_id)
        for image, table, size_wh in zip(truth.images, tables.values(), sizes_wh, strict=True)
    }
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
