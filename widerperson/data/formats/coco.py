"""COCO JSON annotations, CityPersons' `val_gt.json` among them."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from widerperson.data import names
from widerperson.data.annotations import Annotations, Image, Role, check_fullest_image
from widerperson.data.boxes import Floats, boxes_xywh_to_xyxy, boxes_xyxy_to_xywh
from widerperson.data.detections import Detections
from widerperson.data.formats import citypersons
from widerperson.data.formats.coco_results import coco_ids, read_coco_results, write_coco_results
from widerperson.data.formats.registry import Format, ReadOptions, Truth, register_format
from widerperson.data.images import seq
from widerperson.data.mistakes import check_corners
from widerperson.data.parsing.records import JSON_SUFFIXES, Record, read_json, records
from widerperson.errors import InputError, some_of
from widerperson.files import write_json

log = logging.getLogger(__name__)

PERSON_NAMES = ("person", "pedestrian", "human", "persons", "pedestrians", "people")
_VISIBILITY_KEYS = ("vis_ratio", "vis_bbox", "unoccluded")
# `iscrowd` on a heap of oranges does not make it a place where people might be.
_MAY_HOLD_PEOPLE = re.compile("person|people|pedestrian|human|rider|crowd|group|ignore", re.I)
# The classes that WiderPerson, CityPersons and Caltech ignore, as their conversions spell them.
_IGNORED_CLASS = re.compile(
    r"riders?|crowds?|people|person\?|ignored?( ?(region|area)s?)?"
    r"|(part(ial)?ly ?visible|partial)( ?(persons?|people|pedestrians?))?"
    r"|(sitting|other) ?(persons?|people)|person ?\(?(sitting|other)\)?"
    r"|(people|person) ?groups?|groups? of people"
)


@register_format
class Coco(Format):
    name = "coco"
    patterns: Sequence[str] = ("*.json",)
    detections_file = "detections.json"
    priority = 0  # every other format is converted to this one
    has_numeric_ids = has_category_ids = True

    def find_splits(self, folder: Path) -> Mapping[str, Path]:
        """Of the files in `annotations`, only those like CityPersons' `val_gt.json`."""
        found = super().find_splits(folder)
        released = {
            names.split_of(file): file for name, file in found.items() if name.endswith("_gt")
        }
        return released | {name: file for name, file in found.items() if file.parent == folder}

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        check_corners(truth := read_coco(path, options.person_category))
        return truth

    def write_annotations(self, truth: Annotations, path: Path) -> None:
        self.check_name(path)
        _write_annotations(truth, path)

    def is_detections(self, path: Path) -> bool:
        return path.suffix.lower() in JSON_SUFFIXES

    def read_detections(self, path: Path, truth: Truth, category_id: int | None) -> Detections:
        return read_coco_results(path, truth, category_id)

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        write_coco_results(detections, path, truth, truth.person_class if truth else 1)


def read_coco(path: Path, person_category: str | None = None) -> Annotations:
    """Read annotations. `person_category` is for a file that gives people an unusual name.

    A file with no `annotations` is a held-out test split.
    """
    content = read_json(path)
    if isinstance(content, list):
        raise InputError(f"{path}: a list looks like detections, and the truth comes first.")
    if not isinstance(content, dict) or "images" not in content:
        raise InputError(f'{path}: COCO annotations are an object with "images".')
    images = tuple(map(_image, records(content["images"], f"{path}, images")))
    names.check_distinct([image.id for image in images], path)
    root = path.parent
    if citypersons.is_cityscapes(images) and not (root / images[0].file_name).exists():
        root = names.folder_with(citypersons.IMAGES, path)
        images = tuple(map(citypersons.placed, images))
    position = {names.unpadded(image.id): at for at, image in enumerate(images)}

    boxes = records(content.get("annotations") or [], f"{path}, annotations")
    class_ids = [box.integer("category_id") for box in boxes]
    class_names = _class_names(content, class_ids, path)
    image_index = []
    for box, class_id in zip(boxes, class_ids, strict=True):
        if class_id not in class_names:
            raise box.error("category_id", f"one of the categories ({_spell(class_names)})")
        if (at := position.get(names.unpadded(box.image_id("image_id")))) is None:
            raise box.error("image_id", "the id of one of the images")
        image_index.append(at)
    check_fullest_image(np.array(image_index, dtype=np.int64), images, path)
    _check_distinct_annotations(boxes)

    boxes_xywh = np.array([box.box_xywh("bbox") for box in boxes]).reshape(-1, 4)
    used = {c for box, c in zip(boxes, class_ids, strict=True) if not box.flag("ignore")}
    person = _person_class(class_names, used, person_category, path)
    roles = [_role(box, c, person, class_names[c]) for box, c in zip(boxes, class_ids, strict=True)]
    is_flagged = np.array([box.flag("iscrowd") or box.flag("ignore") for box in boxes], dtype=bool)
    regions = [number for number, name in class_names.items() if name.lower().startswith("ignore")]
    return Annotations(
        format="coco",
        source=path,
        split=names.split_of(path),
        root=root,
        images=images,
        image_index=np.array(image_index, dtype=np.int64),
        boxes_xyxy=_upright(boxes_xywh_to_xyxy(boxes_xywh, lambda row: boxes[row].place), boxes),
        class_ids=np.array(class_ids, dtype=np.int64),
        roles=np.array(roles, dtype=np.int64),
        visibility=np.array([_visibility(box) for box in boxes]),
        class_names=class_names,
        person_class=person,
        labelled=bool(boxes),
        is_crowd=is_flagged | np.isin(class_ids, regions),
        lacks_visibility=not any(box.has(key) for box in boxes for key in _VISIBILITY_KEYS),
        converted_from=_converted_from(content.get("info")),
    )


def _write_annotations(truth: Annotations, path: Path) -> None:
    """Write annotations with their classes. Ignored boxes get both `ignore` and `iscrowd`."""
    ids = coco_ids(truth)
    content: dict[str, object] = {
        "info": {"converted_from": truth.original_format},
        "images": [
            {"id": image_id, "file_name": _file_name(image)}
            | dict(zip(("width", "height"), image.size_wh or (), strict=False))
            | ({"tag": list(image.tags)} if image.tags else {})
            | ({} if image.origin is None else {"ori_id": image.origin})
            | ({} if image.video is None else {"video_id": image.video})
            for image_id, image in zip(ids, truth.images, strict=True)
        ],
        "categories": [{"id": number, "name": name} for number, name in truth.class_names.items()],
    }
    if truth.labelled:
        content["annotations"] = [
            {
                "id": row + 1,
                "image_id": ids[truth.image_index[row]],
                "category_id": int(truth.class_ids[row]),
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": int(truth.roles[row] == Role.IGNORE),
                "ignore": int(truth.roles[row] == Role.IGNORE),
            }
            | ({} if truth.lacks_visibility else _visibility_fields(float(truth.visibility[row])))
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
    )


def _class_names(content: Mapping[str, object], class_ids: list[int], path: Path) -> dict[int, str]:
    categories = records(content.get("categories", []), f"{path}, categories")
    if not categories:
        if len(set(class_ids)) > 1:
            raise InputError(f'{path}: has several category ids, and no "categories" to name them.')
        return {class_ids[0] if class_ids else 1: "person"}
    class_names: dict[int, str] = {}
    for category in categories:
        name = category.text("name")
        if class_names.setdefault(category.integer("id"), name) != name:
            raise category.error("id", "different for each category")
    return class_names


def _person_class(
    class_names: Mapping[int, str], used: set[int], wanted: str | None, path: Path
) -> int:
    accepted = (wanted.lower(),) if wanted else PERSON_NAMES
    named = [number for number, name in class_names.items() if name.lower() in accepted]
    # Some exporters add an unused parent category of the same name, and Caltech ignores `people`.
    named = [number for number in named if number in used] or named[:1]
    if len(named) == 1:
        return named[0]
    if len(class_names) == 1 and not wanted:
        [(number, name)] = class_names.items()
        log.warning("%s: its only category, %r, is taken to be people.", path, name)
        return number
    problem = "several categories are" if named else "no category is"
    raise InputError(
        f"{path}: {problem} named {' or '.join(accepted[:2])} among {_spell(class_names)}. "
        "Name the right one with --person-category."
    )


def _role(box: Record, class_id: int, person_class: int, class_name: str) -> Role:
    is_person = class_id == person_class
    is_crowd = box.flag("iscrowd") and (is_person or _MAY_HOLD_PEOPLE.search(class_name))
    is_named = not is_person and _is_ignored_class(class_name)
    if box.flag("ignore") or is_crowd or is_named:
        return Role.IGNORE
    return Role.PERSON if is_person else Role.BACKGROUND


@cache
def _is_ignored_class(name: str) -> bool:
    return bool(_IGNORED_CLASS.fullmatch(re.sub(r"[-_\s]+", " ", name.lower())))


def _check_distinct_annotations(boxes: list[Record]) -> None:
    """Some files give all annotations one id, or count anew in each image. That does no harm."""
    first: dict[str, Record] = {}
    twins = []
    for box in boxes:
        if box.has("id") and (earlier := first.setdefault(str(box.fields["id"]), box)) is not box:
            if earlier.fields != box.fields:
                return
            twins.append((box, earlier))
    if twins:
        again, earlier = twins[0]
        raise InputError(
            f"{again.place}: repeats {earlier.place.rpartition(', ')[2]}, with the same id. "
            f"{len(twins):,} of the {len(boxes):,} annotations are such repeats. Were the same "
            "annotations merged twice?"
        )


def _upright(boxes_xyxy: Floats, boxes: list[Record]) -> Floats:
    """CVAT saves a turned box as it was before turning. This is the upright one round it."""
    degrees = np.array([_rotation_degrees(box) for box in boxes])
    turned = boxes_xyxy[is_turned := degrees % 180 != 0]
    centres, halves = (turned[:, 2:] + turned[:, :2]) / 2, (turned[:, 2:] - turned[:, :2]) / 2
    angles = np.radians(degrees[is_turned])[:, None]
    reach = np.abs(np.cos(angles)) * halves + np.abs(np.sin(angles)) * halves[:, ::-1]
    upright = boxes_xyxy.copy()
    upright[is_turned] = np.hstack([centres - reach, centres + reach]).round(6)
    return upright


def _rotation_degrees(box: Record) -> float:
    if not isinstance(box.fields.get("attributes"), dict):  # other tools keep a list there
        return 0.0
    attributes = box.child("attributes")
    return attributes.number("rotation") if attributes.has("rotation") else 0.0


def _converted_from(info: object) -> str | None:
    stated = info.get("converted_from") if isinstance(info, dict) else None
    return stated if isinstance(stated, str) else None


def _visibility(box: Record) -> float:
    if box.flag("unoccluded"):
        return math.inf
    if box.has("vis_ratio"):
        return box.number("vis_ratio")
    return box.visible_fraction("vis_bbox", "bbox") if box.has("vis_bbox") else 1.0


def _spell(class_names: Mapping[int, str]) -> str:
    return some_of([f"{number} {name!r}" for number, name in class_names.items()], shown=10)
