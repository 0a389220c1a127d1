"""Completing a config with what a detector of transformers says of itself."""

import numpy as np
from mmengine.config import Config

from widerperson.errors import InputError
from widerperson.plugin.models.hugging_face import loading
from widerperson.plugin.upstream.registries import nested_dicts

_COLLAGE_SHARE = 0.6  # of each side: 800 by 480 for DETR, the least that it was trained on
_STRETCH = (0.55, 1.35)  # as a square does to photos from 16:9 to 3:4


def fit_to_model(config: Config) -> None:
    """Give a `HuggingFaceDetector`'s config its architecture, normalisation and image size.

    Of the last two, only what the config leaves at None. The original DETR also gets NMS, unless
    the config names `nms`. Any other config is left as it is.
    """
    model = config.get("model") or {}
    if model.get("type") != "HuggingFaceDetector" or model.get("architecture"):
        return
    if not (name := (model.get("init_cfg") or {}).get("weights")):
        raise InputError(
            f"{config.filename}: names no detector. Set model.init_cfg.weights in the config's "
            "file, or train hf:NAME."
        )
    model["architecture"] = loading.read_architecture(name)
    settings, processor = loading.settings_of(model["architecture"]), loading.read_processor(name)
    if not hasattr(settings, loading.queries_setting(settings)):
        raise InputError(
            f"{loading.PREFIX}{name}: is a {settings.model_type} model, not an object detector. "
            "For a backbone, see docs/detectors.md."
        )
    if settings.model_type == "detr":  # in a crowd it gives duplicates
        model["test_cfg"].setdefault("nms", dict(iou_threshold=0.5))
    white = 1 / processor.rescale_factor if processor.do_rescale else 1
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    for key, value in dict(mean=mean, std=std).items():
        _fill(model["data_preprocessor"], key, (white * np.broadcast_to(value, 3)).tolist())

    size, padding = processor.size, getattr(processor, "pad_size", None)
    sides = [side for side in dict(size).values() if side]
    is_stretched = bool(size.get("height"))
    own = (size.get("width"), size.get("height")) if is_stretched else (max(sides), min(sides))
    _fill(model["data_preprocessor"], "pad_size_divisor", max(own) if padding else 1)
    share = 1 if is_stretched or padding else _COLLAGE_SHARE
    for step in nested_dicts(list(config.values())):
        if step.get("type") == "Resize":
            _fill(step, "scale", own)
            _fill(step, "keep_ratio", not is_stretched)
        if step.get("type") == "RandomCollage":
            _fill(step, "size", tuple(round(share * side) for side in own))
            step.update({"stretch": _STRETCH, **step} if is_stretched else {})


def _fill(settings: dict[str, object], key: str, value: object) -> None:
    if key in settings and settings[key] is None:
        settings[key] = value
