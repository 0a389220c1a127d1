"""The detector of a study: a `Detector`, or any function that is made to look like one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from mmengine.config import Config
from numpy.typing import ArrayLike
from torch import Tensor

from widerperson.data import Annotations, Detections
from widerperson.errors import InputError
from widerperson.experiments.detector import Detector
from widerperson.experiments.models.base import Found
from widerperson.files import StrPath

Function = Callable[[list[Any]], Sequence[ArrayLike | Tensor]]


class FunctionDetector:
    """Any function of sRGB images. They are NumPy arrays, or with a `device` tensors on that."""

    sees_mosaics, precision, levels, threshold = False, None, None, None

    def __init__(self, function: Function, device: str | torch.device | None) -> None:
        self._function, self.takes_tensors = function, device is not None
        self.device = torch.device(device or "cpu")
        self.name = self.identity = getattr(function, "__name__", type(function).__name__)

    def split_to_read(self, data_root: StrPath, split: str | None) -> str | None:
        return split

    def require_unseen(self, truth: Annotations, split: str | None) -> tuple[Annotations, int]:
        """Nothing says what a function was trained on."""
        return truth, 0

    def prepare(self, rgb: Any) -> Any:
        return rgb

    def find(self, batch: list[Any]) -> list[Found]:
        found = self._function(batch)
        if not hasattr(found, "__len__") or len(found) != len(batch):
            raise InputError(
                f"{self.name}: is given a list of {len(batch)} images, and must return a list with "
                "the rows of x1 y1 x2 y2 score of each."
            )
        tables = (t.detach().cpu().double() if isinstance(t, Tensor) else t for t in found)
        checked = Detections.from_images(dict(enumerate(tables)), self.name)
        return list(map(Found, checked.by_image().values()))


def load_detector(
    model: StrPath | Function,
    config: Config | StrPath | None,
    options: Mapping[str, Any] | None,
    precision: str | None,
    device: str | torch.device | None,
) -> Detector | FunctionDetector:
    if callable(model):
        return FunctionDetector(model, device)
    precision = precision or (options or {}).get("precision", "full")
    detector = Detector(model, precision, config=config, options=options, device=device)
    if detector.reads_files and not detector.sees_mosaics:
        raise InputError(
            f"{detector.name}: its test pipeline starts with a loader that we cannot stand in for. "
            "Start it with LoadImageFromFile or LoadMosaic, or sweep a Python function."
        )
    return detector
