"""YOLO: a text file for each image, with boxes as fractions of its size."""

from collections.abc import Mapping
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

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        return layout.find_splits(folder)

    def is_annotations(self, file: Path) -> bool:
        return layout.is_yaml(file) or layout.is_image_list(file)

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        return annotations.read_split(layout.split_at(path, options), options)

    def write_annotations(self, truth: Annotations, path: Path) -> None:
        annotations.write_split(truth, path)

    def is_detections(self, path: Path) -> bool:
        return results.is_yolo_results(path)

    def read_detections(self, path: Path, truth: Truth, category_id: int | None) -> Detections:
        return results.read_results(path, truth, category_id)

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        results.write_results(detections, path, truth)
