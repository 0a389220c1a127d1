"""CrowdHuman: annotations as `.odgt`, and detections as `dtboxes`. Both have an object an image."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from rawlight.writing import atomic
from widerperson.data import names, splits
from widerperson.data.annotations import Annotations, Image, Role
from widerperson.data.boxes import ImageId, Size, boxes_xywh_to_xyxy, boxes_xyxy_to_xywh, corners_of
from widerperson.data.detections import Detections
from widerperson.data.formats.registry import Format, ReadOptions, Truth, register_format
from widerperson.data.images.sizes import detected_sizes_wh
from widerperson.data.parsing.categories import Candidates
from widerperson.data.parsing.json_files import JSON_SUFFIXES, read_records
from widerperson.data.parsing.records import Record, Records, records
from widerperson.data.parsing.text import start_of
from widerperson.errors import InputError, some_of
from widerperson.files import json_text

PERSON = 1


@register_format
class CrowdHuman(Format):
    name = protocol = "crowdhuman"
    patterns = ("annotation_*.odgt",)
    detections_file = "detections.json"
    priority = 20

    def is_annotations(self, file: Path) -> bool:
        return file.suffix.lower() == ".odgt"

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        return _read_odgt(path)

    def is_detections(self, path: Path) -> bool:
        """By the keys near its start, as COCO results have the same suffix."""
        if not (path.is_file() and path.suffix.lower() in JSON_SUFFIXES):
            return False
        keys = re.findall(rb'"(ID|dtboxes|bbox|image_id|images)"\s*:', start_of(path))
        # A row of COCO results may have an "ID" of its own, so that decides only alone.
        telling = [key for key in keys if key != b"ID"]
        return telling[0] == b"dtboxes" if telling else bool(keys)

    def read_detections(self, path: Path, truth: Truth, category_id: int | None) -> Detections:
        """The people, with their images' sizes. A box's `tag` is its category."""
        found, seen = Candidates(path), set[str]()
        sizes_wh: dict[ImageId, Size] = {}
        for image in read_records(path):
            if names.key(name := image.image_id("ID")) in seen:
                raise InputError(f"{image.place}: image {name} is there twice. Were runs joined?")
            seen.add(names.key(name))
            if image.has("width") and image.has("height"):
                sizes_wh[name] = (_extent_px(image, "width"), _extent_px(image, "height"))
            boxes = records(image.fields.get("dtboxes"), f"{image.place}, dtboxes")
            tags = np.array([_tag(box) for box in boxes], dtype=np.int64)
            boxes_xyxy = corners_of(boxes.boxes_xywh("box"))
            found.add(found.positions([name]), tags, boxes_xyxy, boxes.numbers("score"))
        return replace(found.people(list(found.images), truth, category_id), sizes_wh=sizes_wh)

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        if truth:
            sizes_wh = detected_sizes_wh(truth, detections)
            detections = names.among(detections, truth, [each.file_name for each in truth.images])
            named = {detections.image_ids[at]: size_wh for at, size_wh in sizes_wh.items()}
            detections = replace(detections, sizes_wh=named)
        elif detections.sizes_wh.keys() != set(detections.image_ids):
            raise InputError(
                f"{detections.source}: CrowdHuman's format lists every image with its size. Give "
                "the dataset as the truth (--truth)."
            )
        write_dtboxes(detections, path)


def write_dtboxes(detections: Detections, path: Path) -> None:
    """Write a line for each image, as CrowdDet's evaluator reads them."""
    names.check_distinct_stems(detections.image_ids, path)
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        for name, rows in detections.by_image().items():
            boxes = zip(boxes_xyxy_to_xywh(rows[:, :4]).tolist(), rows[:, 4].tolist(), strict=True)
            line = {
                "ID": names.stem(name),
                **dict(zip(("width", "height"), detections.sizes_wh.get(name, ()), strict=False)),
                "dtboxes": [dict(box=box, score=score, tag=PERSON) for box, score in boxes],
            }
            file.write(json_text(line))


def _read_odgt(path: Path) -> Annotations:
    """The full-body boxes. Any tag but `person`, and `extra.ignore`, mark an ignore region."""
    images: list[Image] = []
    boxes: list[Record] = []
    image_index: list[int] = []
    unlabelled: list[Record] = []
    for line in read_records(path):
        if line.has("dtboxes") and not line.has("gtboxes"):
            raise InputError(f"{line.place}: holds detections. The truth comes first.")
        image_id = names.stem(line.image_id("ID"))
        listed = records(line.fields.get("gtboxes", []), f"{line.place}, gtboxes")
        if not line.has("gtboxes"):
            unlabelled.append(line)
        boxes += listed
        image_index += [len(images)] * len(listed)
        images.append(Image(image_id, f"{image_id}.jpg", folder="Images"))
    if unlabelled and boxes:  # in a held-out split, no line has them
        raise unlabelled[0].error("gtboxes", "a list")

    tags = [box.text("tag").lower() for box in boxes]
    unusual = [tag for tag in tags if tag not in ("person", "mask")]
    note = f"{{}} boxes tagged {some_of(sorted(set(unusual)))} are taken to be ignore regions."
    class_by_tag = {tag: at for at, tag in enumerate(dict.fromkeys(["person", *tags]), PERSON)}
    class_ids = np.array([class_by_tag[tag] for tag in tags], dtype=np.int64)
    flagged = np.array([box.child("extra").flag("ignore") for box in boxes], dtype=bool)
    table = Records([box.fields for box in boxes], lambda row: boxes[row].place)
    visibility = [box.visible_fraction("vbox", "fbox") for box in boxes]
    return Annotations(
        format="crowdhuman",
        source=path,
        split=splits.of_file(path),
        root=names.folder_with("Images", path),
        images=tuple(images),
        image_index=np.array(image_index, dtype=np.int64),
        boxes_xyxy=boxes_xywh_to_xyxy(table.boxes_xywh("fbox"), table.place_of),
        class_ids=class_ids,
        roles=np.where((class_ids == PERSON) & ~flagged, Role.PERSON, Role.IGNORE),
        visibility=np.array(visibility),
        class_names={number: tag for tag, number in class_by_tag.items()},
        person_class=PERSON,
        labelled=bool(boxes),
        lacks_visibility=not table.any_has("vbox"),
        visible_xyxy=table.optional_boxes_xyxy("vbox"),
        notes={note: len(unusual)},
    )


def _tag(box: Record) -> int:
    is_numbered = box.has("tag") and str(box.fields["tag"]).lower() != "person"
    return box.integer("tag") if is_numbered else PERSON


def _extent_px(image: Record, name: str) -> int:
    if image.integer(name) < 1:
        raise image.error(name, "1 or more")
    return image.integer(name)
