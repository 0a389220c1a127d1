"""Reading and building a detector of transformers. No code that a model names is ever run."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from widerperson.data.classes import PERSON_NAMES
from widerperson.errors import InputError, some_of
from widerperson.extras import import_extra

log = logging.getLogger(__name__)

PREFIX = "hf:"
_BUILDING = dict(trust_remote_code=False, attn_implementation="eager", dtype=torch.float32)
# Settings that can name code to run or another model to fetch, or that only say where one is from.
_LEFT_OUT = (
    *("auto_map", "attn_implementation", "experts_implementation", "quantization_config"),
    *("backbone", "_name_or_path", "transformers_version"),
)


def read_architecture(name: str) -> str:
    """A model's configuration as JSON, from the hub or a folder. It is all that building needs."""
    with _loading(name) as (transformers, source):
        return as_json(transformers.AutoConfig.from_pretrained(source, trust_remote_code=False))


def read_processor(name: str) -> Any:
    with _loading(name) as (transformers, source):
        return transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)


def read_network(name: str) -> Any:
    """With its trained weights."""
    settings = settings_of(read_architecture(name))
    with _loading(name) as (transformers, source):
        network, loading = transformers.AutoModelForObjectDetection.from_pretrained(
            source, config=settings, output_loading_info=True, **_BUILDING
        )
    if lacking := sorted(loading["missing_keys"]):
        raise InputError(
            f"{PREFIX}{name}: has no weights for {some_of(lacking)}, so it is no trained detector."
        )
    return network


def new_network(settings: Any) -> Any:
    """With random weights. It downloads nothing."""
    with _transformers() as transformers:
        return transformers.AutoModelForObjectDetection.from_config(settings, **_BUILDING)


def settings_of(architecture: str) -> Any:
    """transformers' configuration, from JSON that anyone may have written."""
    with _transformers() as transformers:
        return transformers.AutoConfig.for_model(**json.loads(architecture, object_hook=_harmless))


def as_json(settings: Any) -> str:
    plain = json.loads(settings.to_json_string(use_diff=False), object_hook=_harmless)
    # In a saved config, mmengine would take a label with two braces for a template.
    return json.dumps(plain).replace("{{", r"{\u007b")


def queries_setting(settings: Any) -> str:
    """The name of the setting that says how many boxes a model gives."""
    if getattr(settings, "two_stage", False):  # a Deformable DETR's
        return "two_stage_num_proposals"
    return "num_detection_tokens" if settings.model_type == "yolos" else "num_queries"


def nearest_taken(settings: Any, size_hw: Sequence[int]) -> tuple[int, int]:
    """The nearest size that an architecture takes. DETR's takes any, and YOLOS whole patches.

    RT-DETR's family joins feature maps, and LW-DETR's cuts one into windows, so their sides must
    divide. Both pick each query from a cell of those maps, so there must be enough cells.
    """
    backbone = getattr(settings, "backbone_config", None)
    if windows := getattr(backbone, "num_windows_side", getattr(backbone, "num_windows", None)):
        patch_px = settings.backbone_config.patch_size
        step = patch_px * windows
        strides = [patch_px / zoom for zoom in getattr(settings, "projector_scale_factors", [1])]
    elif strides := getattr(settings, "feat_strides", []):
        step = max(32, *strides)
    else:
        step = getattr(settings, "patch_size", 1)
        return max(step, size_hw[0] // step * step), max(step, size_hw[1] // step * step)
    if settings.model_type == "rf_detr":  # its windows scramble the patches of any other shape
        size_hw = [round(sum(size_hw) / 2)] * 2
    zoom = 1.0
    while True:
        height, width = (step * max(1, round(zoom * side / step)) for side in size_hw)
        if sum(height * width / stride**2 for stride in strides) >= settings.num_queries:
            return height, width
        zoom *= 1.01


def person_labels(names: dict[int, str], model: str) -> list[int]:
    """Of `person`, `pedestrian` and their like, the first that the model has."""
    for wanted in PERSON_NAMES:
        if labels := [label for label, name in names.items() if name.strip().lower() == wanted]:
            return labels
    if len(names) > 1:
        raise InputError(
            f"{model}: has no label named person or pedestrian, only "
            f"{some_of(list(names.values()), shown=10)}. Rename it in its config.json's id2label."
        )
    log.warning("%s: its only label, %r, is taken to be people.", model, *names.values())
    return list(names)


@contextmanager
def _transformers() -> Iterator[Any]:
    """The library, kept quiet: it would list the weights that it has no use for."""
    os.environ["USE_HUB_KERNELS"] = "0"  # a config can name a kernel on the hub, which is code
    transformers = import_extra("transformers", "hf")
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(level)


def _harmless(settings: dict[str, Any]) -> dict[str, Any]:
    """A backbone of timm's keeps its name, unless that is of the form `hf-hub:NAME`."""
    is_timms = settings.get("model_type") == "timm_backbone"
    if is_timms and ":" in (name := str(settings.get("backbone"))):
        raise InputError(f"The backbone {name} is not one of timm's own, so it is not built.")
    return {
        k: v for k, v in settings.items() if k not in _LEFT_OUT or (is_timms and k == "backbone")
    }


@contextmanager
def _loading(name: str) -> Iterator[tuple[Any, str]]:
    """Gives the library, and what to ask it for."""
    with _transformers() as transformers:
        try:
            yield (
                transformers,
                str(folder) if (folder := Path(name).expanduser()).is_dir() else name,
            )
        except Exception as error:  # the hub, the disk and each architecture have their own errors
            cause = str(error).strip().splitlines()[0].split(". ")[0].rstrip(" .")
            if "custom code" in str(error):
                cause = "it comes with code of its own, which is never run"
            raise InputError(
                f"{PREFIX}{name}: cannot be loaded as one of transformers' object detectors "
                f"({cause})."
            ) from error
