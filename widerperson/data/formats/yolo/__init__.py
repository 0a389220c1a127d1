"""YOLO: a text file for each image, with boxes as fractions of its size."""

from pathlib import Path

from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.data.formats.registry import Format, ReadOptions, Truth, register_format
from widerperson.data.formats.yolo import annotations, layout, results


@register_format
class Yolo(Format):
    name = "yolo"
    priority = 46
    adds_to_folders = has_category_ids = True

    guess_splits = staticmethod(layout.find_splits)
    is_detections = staticmethod(results.is_yolo_results)
    read_detections = staticmethod(results.read_results)

    def is_annotations(self, file: Path) -> bool:
        return layout.is_yaml(file) or layout.is_image_list(file)

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        return annotations.read_split(layout.split_at(path, options), options)

    def write_annotations(self, truth: Annotations, path: Path) -> None:
        annotations.write_split(truth, path)

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        results.write_results(detections, path, truth)
