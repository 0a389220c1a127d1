"""Caltech-USA: its layout, its two kinds of annotations, and its result folders."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from widerperson.data import names
from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.data.formats.caltech import annotations, layout, results
from widerperson.data.formats.registry import Format, Truth, register_format


@register_format
class Caltech(Format):
    name = protocol = "caltech"
    aliases = ("caltech-text",)
    detections_file = "submission.zip"
    priority = 50
    default_splits = ("test",)

    read_annotations = staticmethod(annotations.read_split)
    is_detections = staticmethod(results.is_caltech_results)
    read_detections = staticmethod(results.read_results)

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        return dict.fromkeys(annotations.find_splits(folder), folder)

    def is_annotations(self, file: Path) -> bool:
        return file.suffix.lower() == ".vbb"

    def is_origin_of(self, truth: Annotations) -> bool:
        is_other_tools = truth.original_format == "coco" and all(
            layout.parse_frame(image.file_name) for image in truth.images
        )
        return is_other_tools or super().is_origin_of(truth)

    def with_images_under(self, truth: Annotations, roots: Sequence[Path]) -> list[Annotations]:
        frames = [frame for image in truth.images if (frame := layout.parse_frame(image.id))]
        root, images = layout.place_images(frames, roots)
        return [replace(truth, root=root, images=images)]

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        named = names.by_file_stem(detections, truth) if truth else detections
        results.write_results(named, path)
