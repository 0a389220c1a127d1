"""Dense pedestrian detection. Importing this package loads no torch.

Training, testing and detection are in `widerperson.experiments`; the parts registered with mmdet
are in `widerperson.plugin`.
"""

from widerperson.analysis import diagnose, proposal_recall, statistics
from widerperson.data import Annotations, Detections, convert, read_annotations, read_detections
from widerperson.errors import InputError, SetupError, TrainingError, WiderPersonError
from widerperson.evaluation import Comparison, Result, Subset, compare, evaluate
from widerperson.shipped import config_path
from widerperson.version import __version__

__all__ = [
    "Annotations",
    "Comparison",
    "Detections",
    "InputError",
    "Result",
    "SetupError",
    "Subset",
    "TrainingError",
    "WiderPersonError",
    "__version__",
    "compare",
    "config_path",
    "convert",
    "diagnose",
    "evaluate",
    "proposal_recall",
    "read_annotations",
    "read_detections",
    "statistics",
]
