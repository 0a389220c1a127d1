"""The checkpoint format: tensors and plain data, with the model's description."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor, nn

from rawlight.writing import atomic
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath
from widerperson.plugin.datasets.transforms import loads_mosaics
from widerperson.plugin.upstream import pickles
from widerperson.plugin.upstream.registries import nested_dicts
from widerperson.version import __version__

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT_VERSION = 1
_NO_USE_WITHOUT_LABELS = ("LoadAnnotations",)
_FREE_TO_CHANGE = (
    *("init_cfg", "train_cfg", "test_cfg", "loss_", "pad_", "frozen"),
    *("dynamic_sampling", "rois_at_once"),
)


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's path, for passing on without the file being read again."""

    path: StrPath

    @classmethod
    def of(cls, path: StrPath) -> "Checkpoint":
        return path if isinstance(path, cls) else cls(path)

    @cached_property
    def content(self) -> dict[str, Any]:
        return read_checkpoint(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def describe(config: Config) -> dict[str, Any]:
    """What a checkpoint must say for `detect` to need no config."""
    loader = config.get("test_dataloader") or config.get("val_dataloader")
    steps: Any = next((part["pipeline"] for part in nested_dicts(loader) if "pipeline" in part), [])
    return dict(
        format_version=CHECKPOINT_FORMAT_VERSION,
        widerperson_version=__version__,
        model=config.model,
        test_pipeline=[step for step in steps if step["type"] not in _NO_USE_WITHOUT_LABELS],
        benchmark=config.get("benchmark"),
        precision=config.get("precision", "full"),
        person_label=config.get("person_label"),
    )


def trained_on(meta: Mapping[str, Any]) -> dict[str, Any]:
    """`read_annotations`' arguments for a checkpoint's training split. Empty if it is not ours."""
    stated = meta.get("dataset_meta")
    return stated.get("annotations", {}) if isinstance(stated, dict) else {}


def sees_mosaics(config: Config) -> bool:
    loaders = [config.get(f"{name}_dataloader") for name in ("train", "val", "test")]
    return loads_mosaics(loaders)


def require_same_model(
    meta: Mapping[str, Any], config: Config, source: object, is_size_chosen: bool = False
) -> None:
    """Weights fit a model with other anchors or another stride, and then give nonsense."""
    if "model" not in meta:  # not one of ours
        return
    now = plain(describe(config))
    before, after = (dict(_settings(each["model"], "model")) for each in (meta, now))
    if changed := sorted(key for key in before | after if before.get(key) != after.get(key)):
        raise InputError(
            f"{source}: was trained with other values of {some_of(changed)}. Give its run's "
            "resolved_config.py as the config."
        )
    if meta.get("test_pipeline") != now["test_pipeline"] and not is_size_chosen:
        log.warning(
            "%s: its run resized or prepared test images otherwise (see resolved_config.py).",
            source,
        )


def _settings(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each setting that gives the weights their meaning, by its dotted name."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if not str(key).startswith(_FREE_TO_CHANGE):
                yield from _settings(item, f"{path}.{key}")
    else:
        yield path, list(value) if isinstance(value, tuple) else value


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        try:
            torch.save(plain(checkpoint), file)
        except RuntimeError as error:  # torch's own failure to close the file hides the cause
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def read_checkpoint(path: StrPath) -> dict[str, Any]:
    """Ours, anyone's from mmdet, or a bare state dict; always with `meta` and `state_dict`."""
    content = pickles.load(path)
    checkpoint = content if "state_dict" in content else {"state_dict": content}
    if not isinstance(checkpoint.get("meta"), dict):
        checkpoint["meta"] = {}
    if (version := checkpoint["meta"].get("format_version", 0)) > CHECKPOINT_FORMAT_VERSION:
        raise InputError(
            f"{path}: has checkpoint format {version}. Upgrade widerperson to read it."
        )
    checkpoint["state_dict"] = {
        name.removeprefix("module."): value
        for name, value in checkpoint["state_dict"].items()
        if isinstance(value, Tensor)
    }
    return checkpoint


def load_weights(
    model: nn.Module, weights: Mapping[str, Tensor], source: object, strict: bool = True
) -> None:
    """Unless `strict`, a partial fit is a warning, as fine-tuning needs. No fit is never right."""
    own = model.state_dict()
    fitting = {name: w for name, w in weights.items() if name in own and w.shape == own[name].shape}
    missing = [name for name in own if name not in fitting and "num_batches_tracked" not in name]
    unused = [name for name in weights if name not in own]
    faults = [f"lacks or has another shape for {some_of(missing)}"] if missing else []
    faults += [f"has {some_of(unused)}, which the model does not"] if unused else []
    if faults and (strict or not fitting):
        raise InputError(f"{source}: does not fit the model. It {'; and it '.join(faults)}.")
    if faults:
        log.warning("%s: loaded in part. It %s.", source, "; and it ".join(faults))
    model.load_state_dict(fitting, strict=False)


def plain(value: Any) -> Any:
    """Only what `torch.load(weights_only=True)` accepts. Any other object becomes its `repr`."""
    if isinstance(value, Tensor):
        return value.detach().cpu()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value if type(value) in (str, int, float, bool, type(None)) else repr(value)
