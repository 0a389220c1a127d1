"""The kinds of model that `Detector` runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from widerperson.errors import InputError
from widerperson.experiments.models.base import Model
from widerperson.experiments.models.hugging_face import HuggingFaceModel
from widerperson.experiments.models.mmdet_model import MmdetModel
from widerperson.experiments.models.onnx_model import SUFFIX, OnnxModel
from widerperson.files import StrPath
from widerperson.plugin.datasets.input_size import size_pair
from widerperson.plugin.models.hugging_face.loading import PREFIX
from widerperson.plugin.runner.work_dir import FINAL

__all__ = ["MmdetModel", "Model", "is_checkpoint", "load_model", "short_name"]


def is_checkpoint(model: StrPath) -> bool:
    return not (str(model).startswith(PREFIX) or str(model).lower().endswith(SUFFIX))


def short_name(model: StrPath) -> str:
    """For a folder or a legend. Every run has a `final.pth`, so that goes by its run.

    >>> short_name("work_dirs/small/final.pth"), short_name("hf:facebook/detr-resnet-50")
    ('small', 'detr-resnet-50')
    """
    path = Path(str(model).removeprefix(PREFIX)).absolute()
    if str(model).startswith(PREFIX):
        return path.name
    return path.parent.name if path.name == FINAL else path.stem


def load_model(
    model: StrPath,
    precision: str | None,
    device: object,
    config: Config | StrPath | None,
    options: Mapping[str, Any],
) -> Model:
    if is_checkpoint(model):
        return MmdetModel(model, precision, device, config, options)
    if config or options.keys() - {"input_size", "precision"}:
        raise InputError(f"{model}: has no config. Only input_size and precision can be set.")
    size = size_pair(options["input_size"]) if "input_size" in options else None
    precision = precision or options.get("precision") or "full"
    if str(model).startswith(PREFIX):
        return HuggingFaceModel(str(model).removeprefix(PREFIX), precision, device, size)
    return OnnxModel(Path(model).expanduser(), precision, device, size)
