"""Detectors as the studies see them.

An adapter's `prepare` turns a frame, whose mosaic is a tensor on its `device`, into the detector's
input. Its `detect` gives rows of `x1 y1 x2 y2 score` for each of a batch of those.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from mmengine.config import Config
from numpy.typing import ArrayLike
from torch import Tensor

from widerperson.data import Detections, Floats
from widerperson.data.raw.sensor_images import SensorImage
from widerperson.errors import InputError
from widerperson.experiments.detector import Detector
from widerperson.experiments.models import MmdetModel, short_name
from widerperson.experiments.models.base import Prepared, find_in_all
from widerperson.files import StrPath
from widerperson.plugin.models.float32 import full_float32
from widerperson.plugin.runner.config import blamed_on
from widerperson.plugin.runner.precision import name_of

Function = Callable[[list[Any]], Sequence[ArrayLike | Tensor]]


class FunctionAdapter:
    """Any function of sRGB images. They are NumPy arrays, or with a `device` tensors on that."""

    def __init__(self, function: Function, device: str | torch.device | None) -> None:
        self._function, self._wants_arrays = function, device is None
        self.device = torch.device(device or "cpu")
        self.name = self.identity = getattr(function, "__name__", type(function).__name__)
        self.develops = True
        self.precision: str | None = None

    def prepare(self, image: SensorImage) -> Any:
        rgb = image.developed()
        return rgb.numpy() if self._wants_arrays else rgb

    def detect(self, batch: list[Any]) -> list[Floats]:
        found = self._function(batch)
        if not hasattr(found, "__len__") or len(found) != len(batch):
            raise InputError(
                f"{self.name}: is given a list of {len(batch)} images, and must return a list with "
                "the rows of x1 y1 x2 y2 score of each."
            )
        tables = (t.detach().cpu().double() if isinstance(t, Tensor) else t for t in found)
        return list(Detections.from_images(dict(enumerate(tables)), self.name).by_image().values())


class ModelAdapter:
    """Any model of `Detector`'s. The frame takes the place of the file that it would load."""

    def __init__(self, detector: Detector, name: str) -> None:
        self._model, self.name = detector.model, name
        self.identity, self.device = self._model.identity, self._model.device
        self.precision: str | None = name_of(self._model.dtype)
        self.develops = not getattr(self._model, "sees_mosaics", False)
        if self.develops and self._model.reads_files:
            raise InputError(
                f"{name}: its test pipeline starts with a loader that we cannot stand in for. "
                "Start it with LoadImageFromFile or LoadMosaic, or sweep a Python function."
            )

    def prepare(self, image: SensorImage) -> Prepared | None:
        with blamed_on(self.name):
            if self.develops:
                return self._model.prepare(image.developed().cpu().numpy())
            assert isinstance(self._model, MmdetModel)
            frame = image.frame
            mosaic = frame.mosaic_dn.cpu().numpy()
            loaded = dict(img=mosaic, frame=replace(frame, mosaic_dn=mosaic), img_path=frame.source)
            return self._model.prepare_loaded(loaded)

    def detect(self, batch: list[Prepared | None]) -> list[Floats]:
        with full_float32(self.device):  # or the boxes would depend on whether the card has TF32
            return [each.people for each in find_in_all(self._model, batch)]


def adapt(
    detector: StrPath | Function,
    *,
    config: Config | StrPath | None = None,
    options: Mapping[str, Any] | None = None,
    precision: str | None = None,
    device: str | torch.device | None = None,
) -> FunctionAdapter | ModelAdapter:
    """Load the detector of a study.

    Args:
        detector: any model that `Detector` takes; or a function from a list of sRGB images, each
            uint8 of shape (rows, columns, 3), to a list of their rows of `x1 y1 x2 y2 score`.
        config: any mmdet config, for a checkpoint that does not describe its model; with `options`.
        precision: by default `full`, whatever the config says, so that no card rounds the result.
        device: where a function wants its images, as tensors. By default they are NumPy arrays.
    """
    if callable(detector):
        return FunctionAdapter(detector, device)
    if device is not None:
        raise InputError("`device` is for a function. A checkpoint runs on the GPU, if any.")
    precision = precision or (options or {}).get("precision", "full")
    loaded = Detector(detector, precision, config=config, options=options)
    return ModelAdapter(loaded, short_name(detector))
