"""Boxes in memory, and the files that hold them."""

from widerperson.data import formats
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import ImageId
from widerperson.data.conversion import convert, write
from widerperson.data.detections import Detections
from widerperson.data.formats.registry import Format, register_format
from widerperson.data.reading import read_annotations, read_detections

__all__ = [
    "Annotations",
    "Detections",
    "Format",
    "ImageId",
    "Role",
    "convert",
    "formats",
    "read_annotations",
    "read_detections",
    "register_format",
    "write",
]
