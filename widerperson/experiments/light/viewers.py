"""Detectors as the studies see them: each develops frames on its device, and finds people."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import mmcv
import torch
from mmdet.structures import DetDataSample
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope
from numpy.typing import ArrayLike
from torch import Tensor

import rawlight
from widerperson.data.boxes import Floats
from widerperson.data.detections import Detections
from widerperson.errors import InputError
from widerperson.experiments.detector import Detector
from widerperson.plugin.datasets.low_light import aodraw_input
from widerperson.plugin.models.float32 import full_float32
from widerperson.plugin.runner.config import blamed_on
from widerperson.plugin.runner.precision import name_of

log = logging.getLogger(__name__)

Function = Callable[[list[Any]], Sequence[ArrayLike | Tensor]]
_PHOTO_LOADERS = ("LoadUprightImage", "LoadImageFromFile", "LoadImageFromNDArray")


class Viewer(Protocol):
    name: str
    device: torch.device
    develops: bool  # to sRGB; or else it takes the mosaic
    precision: str | None  # None where it is not known
    identity: str  # changes with whatever changes its boxes, as far as that can be known

    def prepare(self, frame: rawlight.Frame) -> Any:
        """The detector's input, from a frame whose mosaic is a tensor on `device`."""

    def detect(self, batch: list[Any]) -> list[Floats]:
        """For each input, its people as rows of `x1 y1 x2 y2 score` in sites of the mosaic."""


class FunctionViewer:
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


class ModelViewer:
    """An mmdet model. A pipeline that only resizes runs on the device, and any other as it is."""

    def __init__(self, detector: Detector, name: str) -> None:
        self._detector, self.name = detector, name
        self.device = next(detector.model.parameters()).device
        self.identity = detector.identity
        self.precision: str | None = name_of(detector.dtype)
        loader, *steps = (dict(s, type=s["type"].split(".")[-1]) for s in detector.steps)
        self.develops = loader["type"] != "LoadMosaic"
        self._as_floats = loader.get("to_float32", False)
        is_photo = loader["type"] in _PHOTO_LOADERS and loader.get("color_type", "color") == "color"
        if self.develops and not is_photo:
            raise InputError(
                f"{name}: its test pipeline starts with {loader['type']}, which we cannot stand in "
                "for. Start it with LoadImageFromFile or LoadMosaic, or sweep a Python function."
            )
        self._resize = next((step for step in steps if step["type"] == "Resize"), None)
        plain = [] if self.develops else ["AODRawInput"]
        plain += ["Resize"] if _is_plain(self._resize) else []
        self._host = None
        if [step["type"] for step in steps] != [*plain, "PackDetInputs"]:
            with blamed_on(name), DefaultScope.overwrite_default_scope("mmdet"):
                self._host = Compose(detector.steps[1:])
            if self.device.type != "cpu":
                log.warning(
                    "%s: its test pipeline does more than resize, so runs on the CPU.", name
                )

    def prepare(self, frame: rawlight.Frame) -> Any:
        if self._host:
            with blamed_on(self.name):
                return self._host(self._loaded(frame))
        rgb = rawlight.develop(frame).round() if self.develops else aodraw_input(frame.mosaic_dn)
        height, width = rgb.shape[:2]
        image, size_wh = rgb.permute(2, 0, 1), (width, height)
        if resize := self._resize:
            scale = resize["scale"]
            scale = (scale, scale) if isinstance(scale, int) else tuple(scale)
            size_wh = mmcv.rescale_size(size_wh, scale) if resize.get("keep_ratio") else scale
            # Not antialiased, as OpenCV's is not. That leaves more noise in a shrunken image.
            image = torch.nn.functional.interpolate(image[None], size_wh[::-1], mode="bilinear")[0]
        factors = (size_wh[0] / width, size_wh[1] / height)
        shapes = dict(ori_shape=(height, width), img_shape=size_wh[::-1], scale_factor=factors)
        bgr = (image.round() if self.develops else image).flip(0)
        return dict(inputs=bgr, data_samples=DetDataSample(metainfo=dict(img_id=0, **shapes)))

    def detect(self, batch: list[Any]) -> list[Floats]:
        with full_float32(self.device):  # or the boxes would depend on whether the card has TF32
            return self._detector.people_in(pseudo_collate(batch))

    def _loaded(self, frame: rawlight.Frame) -> dict[str, Any]:
        """What the pipeline's first step would give."""
        shape = tuple(frame.mosaic_dn.shape)
        results = dict(img_path=frame.source, img_id=0, img_shape=shape, ori_shape=shape)
        if not self.develops:
            mosaic = frame.mosaic_dn.cpu().numpy()
            return results | dict(img=mosaic, frame=replace(frame, mosaic_dn=mosaic))
        bgr = rawlight.develop(frame).round().flip(-1)
        return results | dict(img=(bgr if self._as_floats else bgr.byte()).cpu().numpy())


def _is_plain(resize: dict[str, Any] | None) -> bool:
    return resize is not None and resize.keys() - {"keep_ratio"} == {"type", "scale"}
