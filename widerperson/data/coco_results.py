"""COCO results: a JSON list of detections."""

import logging
from collections.abc import Sequence
from pathlib import Path

from widerperson.data.coco import RENUMBERED
from widerperson.data.model import Annotations, Detections, ImageId, boxes_xyxy_to_xywh
from widerperson.data.records import read_json, records
from widerperson.errors import InputError, some_of
from widerperson.files import write_json

log = logging.getLogger(__name__)


def read_coco_results(
    path: Path, truth: Annotations | None = None, category_id: int | None = None
) -> Detections:
    """The people in a results file.

    Of several categories, the people are `category_id`, or else the person category of a COCO
    `truth` that defines all of them. The others are counted and left out.
    """
    content = read_json(path)
    if isinstance(content, dict) and "annotations" in content:
        content = content["annotations"]
    boxes = records(content, str(path))
    categories = [box.integer("category_id") for box in boxes]
    person = _person_category(set(categories), truth, category_id, path)

    # `convert` numbers images for COCO's tools, and keeps the dataset's own ids beside that.
    named = (not truth or truth.format in RENUMBERED) and all(b.has("source_id") for b in boxes)
    id_key = "source_id" if named else "image_id"
    found: dict[ImageId, list[list[float]]] = {}
    for box, category in zip(boxes, categories, strict=True):
        rows = found.setdefault(box.image_id(id_key), [])
        if category == person:
            x, y, width, height = box.box_xywh("bbox")
            rows.append([x, y, x + width, y + height, box.number("score")])
    if others := sum(category != person for category in categories):
        log.warning("%s: left out %d detections that are not category %s.", path, others, person)
    return Detections.from_images(found, source=str(path))


def write_coco_results(
    detections: Detections,
    path: Path,
    category_id: int = 1,
    source_ids: Sequence[ImageId] | None = None,
) -> None:
    """`source_ids` are what the dataset calls the images, if not `detections.image_ids`."""
    columns = (detections.image_index, boxes_xyxy_to_xywh(detections.boxes_xyxy), detections.scores)
    results = [
        {"image_id": detections.image_ids[at], "category_id": category_id, "bbox": box, "score": s}
        | ({"source_id": source_ids[at]} if source_ids else {})
        for at, box, s in zip(*(column.tolist() for column in columns), strict=True)
    ]
    write_json(path, results)


def _person_category(
    present: set[int], truth: Annotations | None, wanted: int | None, path: Path
) -> int | None:
    listed = some_of(sorted(present), shown=10)
    if wanted is not None:
        if present and wanted not in present:
            raise InputError(f"{path}: has no category {wanted}, only {listed}.")
        return wanted
    if not present:
        return None
    if truth and truth.format in ("coco", "citypersons") and present <= set(truth.class_names):
        if truth.person_class in present:
            return truth.person_class
        raise InputError(
            f"{path}: has category {listed}, but people are category {truth.person_class} in "
            f"{truth.source}. If the detector numbers them otherwise, give --category-id."
        )
    if len(present) > 1:
        raise InputError(
            f"{path}: has several categories ({listed}). Say which is people with --category-id."
        )
    return next(iter(present))
