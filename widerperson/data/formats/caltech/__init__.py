"""Caltech-USA: its layout, its two kinds of annotations, and its result folders."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from widerperson.data import names
from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.data.formats.caltech import annotations, layout, results
from widerperson.data.formats.registry import Format, ReadOptions, Truth, register_format
from widerperson.errors import InputError


@register_format
class Caltech(Format):
    name = protocol = "caltech"
    aliases = ("caltech-text",)
    detections_file = "submission.zip"
    priority = 50
    default_splits = ("test",)

    is_detections = staticmethod(results.is_caltech_results)

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        return dict.fromkeys(annotations.find_splits(folder), folder)

    def is_annotations(self, file: Path) -> bool:
        return file.suffix.lower() == ".vbb"

    def is_origin_of(self, truth: Annotations) -> bool:
        is_other_tools = truth.original_format == "coco" and all(
            layout.parse_frame(image.file_name) for image in truth.images
        )
        return is_other_tools or super().is_origin_of(truth)

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        if not (found := annotations.find_splits(path)):
            raise InputError(f"{path}: a .vbb needs its released name and folder, set06/V000.vbb.")
        split = options.split if options.split in found else next(iter(found))
        return annotations.read_caltech(path, split, found[split], options.prefer_new_annotations)

    def with_images_under(self, truth: Annotations, roots: Sequence[Path]) -> list[Annotations]:
        frames = [frame for image in truth.images if (frame := layout.parse_frame(image.id))]
        root, images = layout.place_images(frames, roots)
        return [replace(truth, root=root, images=images)]

    def read_detections(self, path: Path, truth: Truth, category_id: int | None) -> Detections:
        return results.read_caltech_results(path, truth)

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        named = names.by_file_stem(detections, truth) if truth else detections
        results.write_caltech_results(named, path)
