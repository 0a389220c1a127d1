"""Dense pedestrian detection. Importing this package loads no torch.

Training, testing and detection are in `widerperson.experiments`; the parts registered with mmdet
are in `widerperson.plugin`.
"""

from widerperson.data import Annotations, Detections, read_annotations, read_detections
from widerperson.errors import InputError, SetupError, TrainingError, WiderPersonError
from widerperson.evaluation import Result, evaluate
from widerperson.shipped import config_path
from widerperson.version import __version__

__all__ = [
    "Annotations",
    "Detections",
    "InputError",
    "Result",
    "SetupError",
    "TrainingError",
    "WiderPersonError",
    "__version__",
    "config_path",
    "evaluate",
    "read_annotations",
    "read_detections",
]
