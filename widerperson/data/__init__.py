"""Boxes in memory, and one module for each file format."""

from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import ImageId
from widerperson.data.conversion import convert
from widerperson.data.detections import Detections
from widerperson.data.reading import read_annotations, read_detections

__all__ = [
    "Annotations",
    "Detections",
    "ImageId",
    "Role",
    "convert",
    "read_annotations",
    "read_detections",
]
