"""Putting one of mmdet's own configs on a pedestrian dataset."""

import logging
from typing import Any

from mmengine.config import Config

from widerperson.errors import InputError
from widerperson.plugin.runner.config import LOADERS
from widerperson.plugin.upstream.registries import nested_dicts

log = logging.getLogger(__name__)

_COCO_ROOT = "data/coco/"
_SPLITS = dict(zip(LOADERS, ("train", "val", "val"), strict=True))
# What says where another dataset's files are, and which of its images and classes to use.
_SOURCE_KEYS = ("ann_file", "data_root", "data_prefix", "metainfo", "filter_cfg", "backend_args")
_STEPS: dict[str, dict[str, Any]] = {
    "LoadImageFromFile": dict(type="LoadUprightImage"),
    "FilterAnnotations": dict(type="IgnoreTinyPeople", min_height_px=1),  # or they are background
}
_CAP = 1000  # detections and proposals: WiderPerson has up to 660 people in an image
_CANDIDATES = 10_000  # for each level, before NMS


def has_left_coco(config: Config) -> bool:
    """Whether a config sets another `data_root`, while the datasets of its base still read COCO."""
    loaders = nested_dicts([config.get(loader) for loader in LOADERS])
    roots = {part["data_root"] for part in loaders if "data_root" in part}
    return roots == {_COCO_ROOT} and config.get("data_root") not in (None, _COCO_ROOT)


def use_pedestrian_data(config: Config) -> None:
    """Swap the datasets and the metric for ours, and fit the model to crowds of people.

    The pipelines, the batch, the optimiser, the schedule and the hooks stay the config's own.
    """
    steps = nested_dicts(config.get("train_dataloader"))
    if any(step.get("with_mask") or step.get("with_seg") for step in steps):
        raise InputError(
            f"{config.filename}: learns masks, and pedestrian datasets have only boxes. Take a "
            "base that only detects, such as Faster R-CNN for Mask R-CNN."
        )
    for loader, split in _SPLITS.items():
        for dataset in [part for part in nested_dicts(config.get(loader)) if "ann_file" in part]:
            for key in _SOURCE_KEYS:
                dataset.pop(key, None)
            dataset.update(type="PedestrianDataset", split=dataset.get("split", split))
    for step in nested_dicts([config.get(key) for key in (*LOADERS, "custom_hooks")]):
        if ours := _STEPS.get(step.get("type", "")):
            step.clear()
            step.update(ours)
    for stage in ("val", "test"):
        if config.get(f"{stage}_dataloader"):
            config[f"{stage}_evaluator"] = dict(type="MissRateMetric")
    _fit_to_crowds(config.model)
    config.setdefault("precision", "auto")
    log.info("Using the config's model and recipe with one class, person, and the miss rate.")


def _fit_to_crowds(model: dict[str, Any]) -> None:
    if preprocessor := model.get("data_preprocessor"):
        preprocessor.setdefault("pad_size_divisor", 32)  # so that any input_size fits a pyramid
    for part in nested_dicts(model):
        if "num_classes" in part:
            part["num_classes"] = 1
    for stage in nested_dicts(model.get("test_cfg")):
        if "max_per_img" in stage:
            stage["max_per_img"] = max(stage["max_per_img"], _CAP)
        if 0 < stage.get("nms_pre", 0) < _CANDIDATES:
            stage["nms_pre"] = _CANDIDATES
