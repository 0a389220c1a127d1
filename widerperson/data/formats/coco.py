"""COCO JSON annotations: the dataset's own, labelling tools' exports, and CityPersons' `val_gt`."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import NoneType
from typing import Any, TypedDict

import msgspec
import numpy as np

from widerperson.data import classes, names, splits
from widerperson.data.annotations import Annotations, Image, Role, checked_box_kind
from widerperson.data.boxes import (
    Bools,
    Floats,
    Ints,
    around_turned,
    boxes_xyxy_to_xywh,
    check_boxes,
    corners_of,
    first_row,
    known_rows,
)
from widerperson.data.detections import Detections
from widerperson.data.formats import citypersons
from widerperson.data.formats.coco_results import coco_ids, read_coco_results, write_coco_results
from widerperson.data.formats.registry import Format, ReadOptions, Truth, register_format
from widerperson.data.images import placing, seq
from widerperson.data.parsing.json_files import JSON_SUFFIXES, read_json
from widerperson.data.parsing.records import Record, Records, UsualBox, Whole, records
from widerperson.data.parsing.text import START_BYTES, start_of
from widerperson.errors import InputError
from widerperson.files import write_json

_VISIBILITY_KEYS = ("vis_ratio", "vis_bbox", "unoccluded")


class _Annotation(msgspec.Struct, gc=False):
    """The keys that are read, as they usually are. Of a segmentation, only its kind matters."""

    image_id: int
    category_id: Whole
    bbox: UsualBox
    id: Any = None
    iscrowd: int | bool = 0
    ignore: int | bool = 0
    vis_ratio: float | None = None
    vis_bbox: UsualBox | None = None
    unoccluded: Any = None
    attributes: Any = None
    segmentation: dict[str, msgspec.Raw] | list[msgspec.Raw] | None = None


class _Content(TypedDict, total=False):
    info: Any
    images: Any
    categories: Any
    annotations: list[_Annotation]


@register_format
class Coco(Format):
    name = "coco"
    patterns: Sequence[str] = ("*.json",)
    detections_file = "detections.json"
    priority = 0  # every other format is converted to this one
    has_numeric_ids = has_category_ids = True

    read_detections = staticmethod(read_coco_results)

    def find_splits(self, folder: Path) -> Mapping[str, Path]:
        """In `annotations`, COCO also has captions and keypoints, which are left out."""
        files = [
            file
            for file in super().find_splits(folder).values()
            if splits.is_usual(splits.of_file(file))
            or (file.parent == folder and _may_be_annotations(file))
            or file.name.startswith("instances_")
        ]
        # A user's own `val.json` wins over one that only stands for that name.
        files.sort(key=lambda file: (file.parent == folder, splits.is_usual(file.stem)))
        return {splits.of_file(file): file for file in files}

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        """Any other name, such as `annotations/val_half.json`."""
        files = filter(_may_be_annotations, sorted(folder.glob("annotations/[!.]*.json")))
        return {splits.of_file(file): file for file in files}

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        return read_coco(path, options.person_category)

    def write_annotations(self, truth: Annotations, path: Path) -> None:
        self.check_name(path)
        _write_annotations(truth, path)

    def is_detections(self, path: Path) -> bool:
        return path.suffix.lower() in JSON_SUFFIXES

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        write_coco_results(detections, path, truth, truth.person_class if truth else 1)


def read_coco(path: Path, person_category: str | None = None) -> Annotations:
    """Read annotations. `person_category` is for a file that gives people an unusual name.

    A file with no `annotations` is a held-out test split.
    """
    content = read_json(path, _Content)
    if isinstance(content, list):
        raise InputError(f"{path}: a list looks like detections, and the truth comes first.")
    if not isinstance(content, dict) or "images" not in content:
        raise InputError(f'{path}: COCO annotations are an object with "images".')
    images = tuple(map(_image, records(content["images"], f"{path}, images")))
    names.check_distinct([image.id for image in images], path)

    boxes = records(content.get("annotations") or [], f"{path}, annotations")
    class_ids = boxes.integers("category_id")
    class_names = _class_names(content, class_ids, path)
    if (row := first_row(~np.isin(class_ids, list(class_names)))) is not None:
        expected = f"one of the categories ({classes.spell(class_names)})"
        raise boxes[row].error("category_id", expected)
    image_index = _image_index(boxes, images)
    _check_distinct_annotations(boxes)

    boxes_xyxy = corners_of(boxes.boxes_xywh("bbox"))
    check_boxes(boxes_xyxy, boxes.place_of)
    degrees, is_marked, is_cvats = _attributes(boxes)
    is_ignored, is_crowd = boxes.flags("ignore"), boxes.flags("iscrowd")
    masks = int(np.sum(is_crowd & is_cvats & ~is_ignored & ~is_marked))
    is_crowd = (is_crowd & ~is_cvats) | is_marked
    choices = _less_parents(class_names, content, class_ids) if boxes else class_names
    person = classes.person_class(choices, class_ids[~is_ignored], person_category, path)
    has_visibility = boxes.any_has(*_VISIBILITY_KEYS)
    truth = Annotations(
        format="coco",
        source=path,
        split=splits.of_file(path),
        root=path.parent,
        images=images,
        image_index=image_index,
        boxes_xyxy=around_turned(boxes_xyxy, degrees),
        class_ids=class_ids,
        roles=classes.roles(class_names, class_ids, person, is_ignored, is_crowd),
        visibility=_visibilities(boxes) if has_visibility else np.ones(len(boxes)),
        class_names=class_names,
        person_class=person,
        labelled=bool(boxes),
        is_crowd=is_ignored | is_crowd | classes.are_regions(class_names, class_ids),
        lacks_visibility=not has_visibility,
        visible_xyxy=boxes.optional_boxes_xyxy("vis_bbox") if has_visibility else None,
        box_kind=checked_box_kind(_stated(content, "boxes"), f"{path}: info.boxes") or "whole",
        converted_from=_stated(content, "converted_from"),
        notes={"{} masks are read as single objects, as CVAT sets iscrowd on every mask.": masks},
    )
    if citypersons.is_cityscapes(images) and not truth.image_path(images[0]).exists():
        root = names.folder_with(citypersons.IMAGES, path)
        return replace(truth, root=root, images=tuple(map(citypersons.placed, images)))
    return placing.beside_source(truth)


def _may_be_annotations(file: Path) -> bool:
    """Not a list of detections, nor a small file of settings."""
    start = start_of(file) if file.is_file() else b""
    return start.startswith(b"{") and (b'"images"' in start or file.stat().st_size > START_BYTES)


def _image_index(boxes: Records, images: Sequence[Image]) -> Ints:
    position = {names.unpadded(image.id): at for at, image in enumerate(images)}
    ids = boxes.image_ids("image_id")
    known = {image_id: position.get(names.unpadded(image_id), -1) for image_id in set(ids)}
    image_index = np.fromiter(map(known.__getitem__, ids), np.int64, len(ids))
    if (row := first_row(image_index == -1)) is not None:
        raise boxes[row].error("image_id", "the id of one of the images")
    return image_index


def _write_annotations(truth: Annotations, path: Path) -> None:
    """Write annotations with their classes. Ignored boxes get both `ignore` and `iscrowd`."""
    ids = coco_ids(truth)
    content: dict[str, object] = {
        "info": {"converted_from": truth.original_format}
        | ({"boxes": "visible"} if truth.box_kind == "visible" else {}),
        "images": [
            {key: each for key, each in image.record.items() if isinstance(each, str | int | list)}
            | {"id": image_id, "file_name": _file_name(image)}
            | dict(zip(("width", "height"), image.size_wh or (), strict=False))
            | ({"tag": list(image.tags)} if image.tags else {})
            | ({} if image.origin is None else {"ori_id": image.origin})
            | ({} if image.video is None else {"video_id": image.video})
            for image_id, image in zip(ids, truth.images, strict=True)
        ],
        "categories": [{"id": number, "name": name} for number, name in truth.class_names.items()],
    }
    if truth.labelled:
        is_crowd = truth.is_ignored_in_any_class()  # such as a row of parked cars
        visible = (
            {} if truth.visible_xyxy is None else known_rows(boxes_xyxy_to_xywh(truth.visible_xyxy))
        )
        content["annotations"] = [
            {
                "id": row + 1,
                "image_id": ids[truth.image_index[row]],
                "category_id": int(truth.class_ids[row]),
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": int(truth.roles[row] == Role.IGNORE or is_crowd[row]),
                "ignore": int(truth.roles[row] == Role.IGNORE),
            }
            | ({} if truth.lacks_visibility else _visibility_fields(float(truth.visibility[row])))
            | ({"vis_bbox": visible[row]} if row in visible else {})
            for row, box in enumerate(boxes_xyxy_to_xywh(truth.boxes_xyxy).tolist())
        ]
    write_json(path, content)


def _file_name(image: Image) -> str:
    """From the dataset's folder. A video's frame goes by the name under which it is extracted."""
    return str(image.path) if image.folder and not seq.is_frame(image.path) else image.file_name


def _visibility_fields(visibility: float) -> dict[str, object]:
    """JSON has no infinity, which is the visibility of Caltech's unoccluded people."""
    whole = math.isinf(visibility)
    return {"vis_ratio": 1.0, "unoccluded": 1} if whole else {"vis_ratio": visibility}


def _image(image: Record) -> Image:
    name_key = "im_name" if image.has("im_name") and not image.has("file_name") else "file_name"
    image_id = image.image_id("id")
    file_name = image.text(name_key).replace("\\", "/") if image.has(name_key) else str(image_id)
    is_sized = image.has("width") and image.has("height")
    size_wh = (image.integer("width"), image.integer("height")) if is_sized else None
    # These two are AODRaw's. Other files may use the keys for anything.
    tags, origin = image.fields.get("tag"), image.fields.get("ori_id")
    return Image(
        image_id,
        file_name,
        size_wh,
        tags=tuple(t for t in (tags if isinstance(tags, list) else [tags]) if isinstance(t, str)),
        origin=origin if isinstance(origin, int | str) else None,
        video=video if isinstance(video := image.fields.get("video_id"), int | str) else None,
        record=image.fields,
    )


def _class_names(content: Mapping[str, object], class_ids: Ints, path: Path) -> dict[int, str]:
    categories = records(content.get("categories", []), f"{path}, categories")
    if not categories:
        if len(set(class_ids)) > 1:
            raise InputError(f'{path}: has several category ids, and no "categories" to name them.')
        return {int(class_ids[0]) if len(class_ids) else 1: "person"}
    class_names: dict[int, str] = {}
    for category in categories:
        name = category.text("name")
        if class_names.setdefault(category.integer("id"), name) != name:
            raise category.error("id", "different for each category")
    return class_names


def _less_parents(
    class_names: Mapping[int, str], content: Mapping[str, Any], used: Ints
) -> dict[int, str]:
    """Roboflow adds an unused category, named for the project, as the parent of the others."""
    categories = content.get("categories", [])
    parents = [each.get("supercategory") for each in categories]
    roots = [each["id"] for each in categories if each.get("supercategory") == "none"]
    return {
        number: name
        for number, name in class_names.items()
        if not (number in roots and name in parents and number not in used)
    }


def _check_distinct_annotations(boxes: Records) -> None:
    """Some files give all annotations one id, or count anew in each image. That does no harm."""
    ids, first = list(boxes.values("id")), dict[object, int]()
    with suppress(TypeError):  # for an id that is a list
        if len(set(ids)) < len(ids) and None not in ids:
            twins = [(at, first.setdefault(own, at)) for at, own in enumerate(ids)]
            if all(boxes.rows[again] == boxes.rows[earlier] for again, earlier in twins):
                again, earlier = next(pair for pair in twins if pair[0] != pair[1])
                raise InputError(
                    f"{boxes.place_of(again)}: repeats annotations[{earlier}], with the same id. "
                    "Were the same annotations merged twice?"
                )


def _attributes(boxes: Records) -> tuple[Floats, Bools, Bools]:
    """From CVAT's `attributes`: each box's angle, whether it is to be ignored, and if it is a mask.

    CVAT saves a turned box as it was before turning, and gives every shape `occluded`.
    """
    table = np.zeros((len(boxes), 3))
    for at, box in enumerate(boxes if boxes.any_has("attributes") else ()):
        if isinstance(box.fields.get("attributes"), dict):  # other tools keep a list there
            own = box.child("attributes")
            is_mask = own.has("occluded") and isinstance(box.fields.get("segmentation"), dict)
            degrees = own.number("rotation") if own.has("rotation") else 0
            table[at] = degrees, classes.is_marked_to_ignore(own.fields.items()), is_mask
    return table[:, 0], table[:, 1] > 0, table[:, 2] > 0


def _stated(content: Mapping[str, object], key: str) -> str | None:
    stated = info.get(key) if isinstance(info := content.get("info"), dict) else None
    return stated if isinstance(stated, str) else None


def _visibilities(boxes: Records) -> Floats:
    if NoneType in set(map(type, boxes.values("vis_ratio"))) or boxes.any_has("unoccluded"):
        return np.array([_visibility(box) for box in boxes])
    return boxes.numbers("vis_ratio")


def _visibility(box: Record) -> float:
    if box.flag("unoccluded"):
        return math.inf
    if box.has("vis_ratio"):
        return box.number("vis_ratio")
    return box.visible_fraction("vis_bbox", "bbox")
