"""COCO results: a JSON list of detections."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import msgspec

from widerperson.data import names
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import ImageId, boxes_xyxy_to_xywh, corners_of
from widerperson.data.detections import Detections
from widerperson.data.formats.registry import format_named
from widerperson.data.parsing.categories import Candidates
from widerperson.data.parsing.json_files import read_blocks
from widerperson.data.parsing.records import Records, UsualBox, Whole, records
from widerperson.files import write_json

Spellings = tuple[ImageId, str | None, ImageId | None]  # image_id, file_name and source_id


class _Result(msgspec.Struct, gc=False):
    image_id: int
    category_id: Whole
    bbox: UsualBox
    score: float
    file_name: Any = None
    source_id: Any = None


def read_coco_results(path: Path, truth: Annotations | None, category_id: int | None) -> Detections:
    """The people among a results file's rows.

    Of several categories, the people are `category_id`, or else the person category of a COCO
    `truth` that defines all of them. The others are counted and left out.
    """
    found = Candidates(path)
    for boxes in _rows(path):
        categories, images = boxes.integers("category_id"), found.positions(_spellings(boxes))
        found.add(images, categories, corners_of(boxes.boxes_xywh("bbox")), boxes.numbers("score"))
    return found.people(_image_ids(list(found.images), truth), truth, category_id)


def write_coco_results(
    detections: Detections, path: Path, truth: Annotations | None = None, category_id: int = 1
) -> None:
    """Images get their `coco_ids`. Where those are new, `source_id` keeps the dataset's own."""
    ids, source_ids = list(detections.image_ids), None
    if truth:
        detections = names.among(detections, truth, coco_ids(truth))
        source_ids = [image.id for image in truth.images] if _is_renumbered(truth) else None
    elif not any(map(names.is_image_name, ids)):
        detections = detections.placed(names.as_numbers(ids), range(len(ids)))
    columns = (detections.image_index, boxes_xyxy_to_xywh(detections.boxes_xyxy), detections.scores)
    results = [
        {"image_id": detections.image_ids[at], "category_id": category_id, "bbox": box, "score": s}
        | ({"source_id": source_ids[at]} if source_ids else {})
        for at, box, s in zip(*(column.tolist() for column in columns), strict=True)
    ]
    write_json(path, results)


def coco_ids(truth: Annotations) -> list[ImageId]:
    """The images' ids in a COCO file, whose tools expect integers."""
    ids = [image.id for image in truth.images]
    if _is_renumbered(truth):
        return (names.id_ranks(truth) + 1).tolist()
    return ids if truth.format == "coco" else names.as_numbers(ids)


def _rows(path: Path) -> Iterator[Records]:
    """Some tools put them under `annotations`, and a user may join several such files."""
    for block in read_blocks(path, _Result):
        if block[0].has("annotations"):
            yield from (records(rows, str(path)) for rows in block.values("annotations"))
        else:
            yield block


def _spellings(boxes: Records) -> list[Spellings]:
    if not boxes.any_has("file_name", "source_id"):
        return list(zip(boxes.image_ids("image_id"), repeat(None), repeat(None)))
    return [
        (
            box.image_id("image_id"),
            box.text("file_name") if box.has("file_name") else None,
            box.image_id("source_id") if box.has("source_id") else None,
        )
        for box in boxes
    ]


def _is_renumbered(truth: Annotations) -> bool:
    return not format_named(truth.format).has_numeric_ids


def _image_ids(images: Sequence[Spellings], truth: Annotations | None) -> Sequence[ImageId]:
    """The spelling that joins these images to the truth's."""
    ids = [image_id for image_id, _, _ in images]
    files = [file for _, file, _ in images if file is not None]
    source_ids = [source_id for _, _, source_id in images if source_id is not None]
    # `convert` numbers images for COCO's tools, and keeps the dataset's own ids beside that.
    if len(source_ids) == len(ids) and (not truth or _is_renumbered(truth)):
        return source_ids
    if len(files) < len(ids):
        return ids
    # Ultralytics makes a file's stem its id, so `10.jpg` is 10 whatever the annotations call it.
    id_and_file = {(names.key(a), names.key(b)) for a, b in zip(ids, files, strict=True)}
    if not truth:
        return files if all(image_id == file for image_id, file in id_and_file) else ids
    if all(image.file_name == str(image.id) for image in truth.images):  # it names no files
        return ids
    known = {(names.key(image.id), names.key(image.file_name)) for image in truth.images}
    return ids if id_and_file <= known else files
