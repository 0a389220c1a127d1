"""CrowdHuman's detections: an object for each image, one a line (CrowdDet) or in a list (mmdet)."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from widerperson.data.annotations import Annotations
from widerperson.data.boxes import ImageId, Size, boxes_xyxy_to_xywh
from widerperson.data.detections import Detections
from widerperson.data.images.sizes import detected_sizes_wh
from widerperson.data.names import key, locate, stem
from widerperson.data.parsing.categories import Candidates
from widerperson.data.parsing.records import Record, records
from widerperson.errors import InputError
from widerperson.files import atomic, json_text

_PERSON_TAG = 1


def read_dtboxes(
    images: Iterable[Record], path: Path, truth: Annotations | None, category_id: int | None
) -> Detections:
    """The people, with their images' sizes. A box's `tag` is its category."""
    found = Candidates(path)
    sizes_wh: dict[ImageId, Size] = {}
    places: dict[str, str] = {}
    for image in images:
        name = image.image_id("ID")
        if key(name) in places:
            raise InputError(
                f"{image.place}: image {name} is there twice, first at {places[key(name)]}. Were "
                "two runs written to one file?"
            )
        places[key(name)] = image.place
        if image.has("width") and image.has("height"):
            sizes_wh[name] = (_extent_px(image, "width"), _extent_px(image, "height"))
        at = found.image(name)
        for box in records(image.fields.get("dtboxes"), f"{image.place}, dtboxes"):
            is_numbered = box.has("tag") and str(box.fields["tag"]).lower() != "person"
            tag = box.integer("tag") if is_numbered else _PERSON_TAG
            found.add(at, tag, box.box_xywh("box"), box.number("score"))
    return replace(found.people(list(found.images), truth, category_id), sizes_wh=sizes_wh)


def write_dtboxes(detections: Detections, path: Path, truth: Annotations) -> None:
    """A line for each image of `truth`, as CrowdDet's evaluator reads them."""
    sizes_wh = detected_sizes_wh(truth, detections)
    by_position = detections.placed(
        range(len(truth.images)), locate(detections.image_ids, truth, detections.source)
    )
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        for at, rows in enumerate(by_position.by_image().values()):
            boxes = zip(boxes_xyxy_to_xywh(rows[:, :4]).tolist(), rows[:, 4].tolist(), strict=True)
            line = {
                "ID": stem(truth.images[at].file_name),
                **dict(zip(("width", "height"), sizes_wh.get(at, ()), strict=False)),
                "dtboxes": [dict(box=box, score=score, tag=_PERSON_TAG) for box, score in boxes],
            }
            file.write(json_text(line))


def _extent_px(image: Record, name: str) -> int:
    if image.integer(name) < 1:
        raise image.error(name, "1 or more")
    return image.integer(name)
