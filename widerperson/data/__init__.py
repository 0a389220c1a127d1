"""Boxes in memory, and the files that hold them."""

from widerperson.data import formats
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import Bools, Floats, ImageId, Ints, areas_px2
from widerperson.data.conversion import convert, write
from widerperson.data.detections import Detections
from widerperson.data.formats.registry import Format, register_format
from widerperson.data.reading import read_annotations, read_detections

__all__ = [
    "Annotations",
    "Bools",
    "Detections",
    "Floats",
    "Format",
    "ImageId",
    "Ints",
    "Role",
    "areas_px2",
    "convert",
    "formats",
    "read_annotations",
    "read_detections",
    "register_format",
    "write",
]
