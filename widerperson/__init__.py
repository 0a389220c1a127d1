"""Dense pedestrian detection. Importing this package loads no torch.

Training, testing and detection are in `widerperson.experiments`; the parts registered with mmdet
are in `widerperson.plugin`.
"""

from widerperson.analysis import diagnose, proposal_recall, statistics
from widerperson.data import (
    Annotations,
    Detections,
    Format,
    convert,
    read_annotations,
    read_detections,
    register_format,
    write,
)
from widerperson.errors import InputError, SetupError, TrainingError, WiderPersonError
from widerperson.evaluation import (
    Comparison,
    Protocol,
    Result,
    Subset,
    compare,
    evaluate,
    register_protocol,
)
from widerperson.shipped import config_path
from widerperson.version import __version__

__all__ = [
    "Annotations",
    "Comparison",
    "Detections",
    "Format",
    "InputError",
    "Protocol",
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
    "register_format",
    "register_protocol",
    "statistics",
    "write",
]
