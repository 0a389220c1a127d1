"""MOTChallenge: sequences of frames, each with one text file of boxes."""

from collections.abc import Mapping
from pathlib import Path

from widerperson.data import splits
from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.data.formats.mot import results, sequences
from widerperson.data.formats.registry import Format, ReadOptions, Truth, register_format


@register_format
class MotChallenge(Format):
    name = "mot"
    priority = 45

    is_detections = staticmethod(results.is_mot_results)
    read_detections = staticmethod(results.read_results)

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        return {splits.WHOLE: folder} if sequences.find_sequences(folder) else {}

    def is_annotations(self, file: Path) -> bool:
        return file.absolute().parts[-2:] == sequences.TRUTH.parts

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        return sequences.read_split(path if path.is_dir() else path.absolute().parents[1], options)
