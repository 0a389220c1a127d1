"""Label Studio's own export: a JSON list of tasks."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from widerperson.data import names, splits
from widerperson.data.annotations import Annotations, Image
from widerperson.data.boxes import Floats, around_points, as_table
from widerperson.data.formats.labelled import Box, split_from
from widerperson.data.formats.registry import Format, ReadOptions, register_format
from widerperson.data.images import placing
from widerperson.data.parsing.json_files import read_records
from widerperson.data.parsing.records import Record, records
from widerperson.data.parsing.text import start_of
from widerperson.errors import InputError

_TASK = re.compile(rb'"annotations"\s*:\s*\[')


@register_format
class LabelStudio(Format):
    name = "label-studio"
    priority = 42

    def find_splits(self, folder: Path) -> Mapping[str, Path]:
        files = filter(self.is_annotations, sorted(folder.glob("[!.]*.json")))
        return {file.stem: file for file in files}

    def is_annotations(self, file: Path) -> bool:
        start = start_of(file) if file.suffix.lower() == ".json" and file.is_file() else b""
        return start.startswith(b"[") and bool(_TASK.search(start))

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        """A task that nobody has submitted is left out: it may well show people."""
        tasks = [(task, _submitted(task)) for task in read_records(path)]
        images = [_image(task, submitted[-1]) for task, submitted in tasks if submitted]
        read = (each for _, done in tasks if done for each in done[-1].fields["result"])
        notes = {
            "left out {} tasks that were skipped or not labelled.": len(tasks) - len(images),
            "{} tasks were labelled more than once. The annotation that is marked as ground truth "
            "is read, or else the last.": sum(len(submitted) > 1 for _, submitted in tasks),
            "left out {} keypoints.": sum("keypoint" in str(each.get("type")) for each in read),
        }
        options = replace(options, split=splits.of_file(path))
        return placing.beside_source(split_from(self.name, path, options, images, notes))


def _submitted(task: Record) -> list[Record]:
    """The one to read is the last."""
    annotations = records(task.fields.get("annotations", []), f"{task.place}, annotations")
    submitted = [each for each in annotations if not each.flag("was_cancelled")]
    return sorted(submitted, key=lambda each: each.flag("ground_truth"))


def _image(task: Record, annotation: Record) -> tuple[Image, list[Box]]:
    # An upload's path, a URL with its signature, or a local file: /data/local-files/?d=PATH
    paths = (re.sub(r"^.*\?d=|\?.*", "", str(each)) for each in task.child("data").fields.values())
    if not (name := next(filter(names.is_image_name, paths), None)):
        raise task.error("data", "an object with the path of an image")
    name = unquote(name).replace("\\", "/")
    results = records(annotation.fields.get("result"), f"{annotation.place}, result")
    # A region is there again, under the same id, for its label and for each further answer on it.
    regions: dict[object, Record] = {}
    for each in sorted(results, key=lambda each: _label(each) is not None):
        if each.child("value").has("height") or each.child("value").has("points"):
            regions[str(each.fields.get("id") or each.place)] = each
        elif any(map(each.child("value").has, ("radiusX", "rle"))) and _label(each):
            raise InputError(f"{each.place}: is an ellipse or a brush stroke, which is not read.")
    shapes = list(regions.values())
    width, height = _size_wh(shapes[0]).astype(int).tolist() if shapes else (0, 0)
    return Image(name, name, (width, height) if shapes else None), list(map(_box, shapes))


def _size_wh(shape: Record) -> Floats:
    return np.array([shape.number("original_width"), shape.number("original_height")])


def _box(shape: Record) -> Box:
    """Coordinates are percentages. A rectangle turns clockwise about its first corner."""
    value, px_per_percent = shape.child("value"), _size_wh(shape) / 100
    if value.has("points"):
        points = as_table(value.fields["points"], "x y", value.place) * px_per_percent
        if not len(points):
            raise value.error("points", "a list of points")
    else:
        corner = np.array([value.number("x"), value.number("y")]) * px_per_percent
        size = np.array([value.number("width"), value.number("height")]) * px_per_percent
        angle = np.radians(value.number("rotation") if value.has("rotation") else 0)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        points = corner + (np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size) @ turn
    return Box(_label(shape) or "unlabelled", around_points(points.round(6)), shape.place)


def _label(shape: Record) -> str | None:
    """From `rectanglelabels`, `polygonlabels` or their like."""
    lists = (each for key, each in shape.child("value").fields.items() if key.endswith("labels"))
    return next((str(each[0]).strip() for each in lists if isinstance(each, list) and each), None)
