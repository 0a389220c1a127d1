"""CVAT's own export, "CVAT for images": one `annotations.xml`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from widerperson.data import limits, splits
from widerperson.data.annotations import Annotations, Image
from widerperson.data.boxes import around_points
from widerperson.data.formats.labelled import Box, split_from
from widerperson.data.formats.registry import Format, ReadOptions, register_format
from widerperson.data.images import placing
from widerperson.data.parsing.text import parse_rows, split_lines, start_of
from widerperson.data.parsing.xml_files import is_true, number_of, read_xml, text_of
from widerperson.errors import InputError, some_of

log = logging.getLogger(__name__)

_SHAPES = ("box", "polygon", "mask")
_IGNORING_ATTRIBUTES = ("ignore", "difficult", "iscrowd", "is_crowd")


@register_format
class Cvat(Format):
    name = "cvat"
    priority = 44

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        file = folder / "annotations.xml"
        if not self.is_annotations(file):
            return {}
        return dict.fromkeys(_subsets(read_xml(file, limits.MAX_JSON_BYTES), file), file)

    def is_annotations(self, file: Path) -> bool:
        return (
            file.suffix.lower() == ".xml" and file.is_file() and b"<annotations" in start_of(file)
        )

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        content = read_xml(path, limits.MAX_JSON_BYTES)
        subsets = _subsets(content, path)
        name = next(iter(subsets)) if len(subsets) == 1 else options.split or "val"
        if (name := name if name in subsets else splits.usual_name(name)) not in subsets:
            raise InputError(f"{path}: has no {name!r} split, only {some_of(subsets, shown=6)}.")
        shapes = Counter(shape.tag for image in subsets[name] for shape in image)
        for kind in sorted(shapes.keys() - {*_SHAPES, "tag"}):
            log.warning(f"{path}: left out {shapes[kind]:,} shapes of the kind {kind}.")
        labels = [text_of(label, "name") for label in content.iterfind("meta/*/labels/label")]
        images = [_image(element, path) for element in subsets[name]]
        truth = split_from(self.name, path, replace(options, split=name), images, labels)
        return placing.beside_source(truth)


def _subsets(content: Element, path: Path) -> dict[str, list[Element]]:
    """A project's images name their subset, and a task's do not."""
    if content.find("track") is not None:
        raise InputError(f'{path}: has tracks. Export it as "CVAT for images", COCO or MOT.')
    subsets = defaultdict(list)
    for image in content.iterfind("image"):
        subsets[image.get("subset") or splits.WHOLE].append(image)
    return splits.by_usual_name(subsets) or {splits.WHOLE: []}


def _image(element: Element, path: Path) -> tuple[Image, list[Box]]:
    name = text_of(element, "name").replace("\\", "/")
    place = f"{path}, image {name or element.get('id')}"
    width, height = (int(number_of(element, side, place)) for side in ("width", "height"))
    boxes = [_box(shape, place) for shape in element if shape.tag in _SHAPES]
    return Image(name, name, (width, height)), boxes


def _box(shape: Element, place: str) -> Box:
    if shape.tag == "box":
        corners = [number_of(shape, side, place) for side in ("xtl", "ytl", "xbr", "ybr")]
    elif shape.tag == "mask":
        x, y, w, h = (number_of(shape, side, place) for side in ("left", "top", "width", "height"))
        corners = [x, y, x + w, y + h]
    else:
        points = split_lines(text_of(shape, "points").replace(";", "\n")) or [(1, [])]
        corners = around_points(parse_rows(points, f"{place}, points", "x y", has_commas=False))
    is_ignored = any(
        each.get("name", "").lower() in _IGNORING_ATTRIBUTES and is_true(each.text)
        for each in shape.iterfind("attribute")
    )
    degrees = number_of(shape, "rotation", place, 0)
    return Box(text_of(shape, "label"), corners, place, is_ignored, degrees)
