"""Boxes in memory, and one module for each file format."""

from widerperson.data.conversion import convert
from widerperson.data.formats import read_annotations, read_detections
from widerperson.data.model import Annotations, Detections, ImageId, Role

__all__ = [
    "Annotations",
    "Detections",
    "ImageId",
    "Role",
    "convert",
    "read_annotations",
    "read_detections",
]
