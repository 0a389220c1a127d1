"""Detectors as the studies see them.

An adapter's `prepare` turns a frame, whose mosaic is a tensor on its `device`, into the detector's
input. Its `detect` gives rows of `x1 y1 x2 y2 score` for each of a batch of those.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from numpy.typing import ArrayLike
from torch import Tensor

import rawlight
from widerperson.data import Detections, Floats
from widerperson.errors import InputError
from widerperson.experiments.detector import Detector
from widerperson.files import StrPath
from widerperson.plugin.models.float32 import full_float32
from widerperson.plugin.runner.config import blamed_on
from widerperson.plugin.runner.precision import name_of
from widerperson.plugin.runner.work_dir import FINAL

Function = Callable[[list[Any]], Sequence[ArrayLike | Tensor]]
_PHOTO_LOADERS = ("LoadUprightImage", "LoadImageFromFile", "LoadImageFromNDArray")


class FunctionAdapter:
    """Any function of sRGB images. They are NumPy arrays, or with a `device` tensors on that."""

    def __init__(self, function: Function, device: str | torch.device | None) -> None:
        self._function, self._wants_arrays = function, device is None
        self.device = torch.device(device or "cpu")
        self.name = self.identity = getattr(function, "__name__", type(function).__name__)
        self.develops = True
        self.precision: str | None = None

    def prepare(self, frame: rawlight.Frame) -> Any:
        rgb = rawlight.develop(frame).round().to(torch.uint8)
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
    """An mmdet model. The frame takes the place of the file that its test pipeline would load."""

    def __init__(self, detector: Detector, name: str) -> None:
        self._detector, self.name, self.identity = detector, name, detector.identity
        self.device = next(detector.model.parameters()).device
        self.precision: str | None = name_of(detector.dtype)
        loader, self.develops = detector.steps[0], not detector.sees_mosaics
        self._as_floats = loader.get("to_float32", False)
        is_colour = loader.get("color_type", "color") == "color"
        if self.develops and not (is_colour and loader["type"].endswith(_PHOTO_LOADERS)):
            raise InputError(
                f"{name}: its test pipeline starts with {loader['type']}, which we cannot stand in "
                "for. Start it with LoadImageFromFile or LoadMosaic, or sweep a Python function."
            )

    def prepare(self, frame: rawlight.Frame) -> Any:
        if self.develops:
            bgr = rawlight.develop(frame).round().flip(-1)
            loaded = dict(img=(bgr if self._as_floats else bgr.byte()).cpu().numpy())
        else:
            mosaic = frame.mosaic_dn.cpu().numpy()
            loaded = dict(img=mosaic, frame=replace(frame, mosaic_dn=mosaic))
        with blamed_on(self.name):
            return self._detector.prepare_loaded(dict(img_path=frame.source, **loaded))

    def detect(self, batch: list[Any]) -> list[Floats]:
        with full_float32(self.device):  # or the boxes would depend on whether the card has TF32
            return self._detector.people_in(pseudo_collate(batch))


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
        detector: a checkpoint; or a function from a list of sRGB images, each uint8 of shape
            (rows, columns, 3), to a list of their rows of `x1 y1 x2 y2 score`.
        config: any mmdet config, for a checkpoint that does not describe its model; with `options`.
        precision: by default `full`, whatever the config says, so that no card rounds the result.
        device: where a function wants its images, as tensors. By default they are NumPy arrays.
    """
    if callable(detector):
        return FunctionAdapter(detector, device)
    if device is not None:
        raise InputError("`device` is for a function. A checkpoint runs on the GPU, if any.")
    file, precision = Path(detector), precision or (options or {}).get("precision", "full")
    name = file.absolute().parent.name if file.name == FINAL else file.stem  # every run has one
    return ModelAdapter(Detector(file, precision, config=config, options=options), name)
