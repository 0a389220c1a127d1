"""CVAT's own export, "CVAT for images": one `annotations.xml`."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from widerperson.data import classes, limits, splits
from widerperson.data.annotations import Annotations, Image
from widerperson.data.boxes import around_points, around_turned
from widerperson.data.formats.labelled import Box, split_from
from widerperson.data.formats.registry import Format, ReadOptions, register_format
from widerperson.data.images import placing
from widerperson.data.parsing.text import parse_rows, read_once, split_lines, start_of
from widerperson.data.parsing.xml_files import number_of, read_xml, text_of
from widerperson.errors import InputError, some_of

_SHAPES = ("box", "polygon", "mask", "ellipse")


@register_format
class Cvat(Format):
    name = "cvat"
    priority = 44

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        file = folder / "annotations.xml"
        return dict.fromkeys(_read(file), file) if self.is_annotations(file) else {}

    def is_annotations(self, file: Path) -> bool:
        return (
            file.suffix.lower() == ".xml" and file.is_file() and b"<annotations" in start_of(file)
        )

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        subsets = _read(path)
        name = next(iter(subsets)) if len(subsets) == 1 else options.split or "val"
        if (name := name if name in subsets else splits.usual_name(name)) not in subsets:
            raise InputError(f"{path}: has no {name!r} split, only {some_of(subsets, shown=6)}.")
        truth = split_from(self.name, path, replace(options, split=name), *subsets[name])
        return placing.beside_source(truth)


@read_once
def _read(path: Path) -> dict[str, tuple[list[tuple[Image, list[Box]]], Counter[str], list[str]]]:
    """Each split's images, notes and labels. Only a project's images name their subset."""
    content = read_xml(path, limits.MAX_JSON_BYTES)
    if content.find("track") is not None:
        raise InputError(f'{path}: has tracks. Export it as "CVAT for images", COCO or MOT.')
    labels = [text_of(label, "name") for label in content.iterfind("meta/*/labels/label")]
    subsets: dict[str, Any] = defaultdict(lambda: ([], Counter(), labels))
    for element in content.iterfind("image"):
        images, notes, _ = subsets[element.get("subset") or splits.WHOLE]
        images.append(_image(element, path, notes))
    return splits.by_usual_name(subsets) or {splits.WHOLE: subsets[splits.WHOLE]}


def _image(element: Element, path: Path, notes: Counter[str]) -> tuple[Image, list[Box]]:
    """Shapes of one label in one group are the parts of one object."""
    name = text_of(element, "name").replace("\\", "/")
    place = f"{path}, image {name or element.get('id')}"
    width, height = (int(number_of(element, side, place)) for side in ("width", "height"))
    objects, boxes = defaultdict(list), []
    for shape in element:
        objects[shape.get("label"), shape.get("group_id", "").lstrip("0") or shape].append(shape)
    for shapes in objects.values():
        if parts := [shape for shape in shapes if shape.tag in _SHAPES]:
            boxes.append(_box(parts, place))
        elif shapes[0].tag != "tag":
            notes[f"left out {{}} shapes of the kind {shapes[0].tag}, which give no box."] += 1
    return Image(name, name, (width, height)), boxes


def _box(parts: list[Element], place: str) -> Box:
    """Round the parts that are boxes, or else round them all, as in CVAT's own COCO export."""
    label, boxes = text_of(parts[0], "label"), [part for part in parts if part.tag == "box"]
    corners = [_corners(part, place) for part in boxes or parts]
    degrees = [number_of(part, "rotation", place, 0) for part in boxes or parts]
    attributes = (each for part in parts for each in part.iterfind("attribute"))
    is_ignored = classes.is_marked_to_ignore((a.get("name", ""), a.text) for a in attributes)
    if len(corners) == 1:
        return Box(label, corners[0], place, is_ignored, degrees[0])
    whole = around_points(around_turned(np.array(corners), np.array(degrees)))
    return Box(label, whole, place, is_ignored)


def _corners(shape: Element, place: str) -> list[float]:
    if shape.tag == "box":
        return [number_of(shape, side, place) for side in ("xtl", "ytl", "xbr", "ybr")]
    if shape.tag == "mask":
        x, y, w, h = (number_of(shape, side, place) for side in ("left", "top", "width", "height"))
        return [x, y, x + w, y + h]
    if shape.tag == "ellipse":
        x, y, rx, ry = (number_of(shape, side, place) for side in ("cx", "cy", "rx", "ry"))
        return [x - rx, y - ry, x + rx, y + ry]
    points = list(split_lines(text_of(shape, "points").replace(";", "\n"))) or [(1, [])]
    return around_points(parse_rows(points, f"{place}, points", "x y")[0])
