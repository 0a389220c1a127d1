"""What makes two runs the same: their settings, their code and the content of their files."""

import copy
import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config

from widerperson.data import Annotations
from widerperson.data.images import seq
from widerperson.errors import InputError
from widerperson.experiments.plans import code
from widerperson.outputs import checksum
from widerperson.plugin.datasets.split import Split
from widerperson.plugin.runner.checkpoints import describe
from widerperson.plugin.runner.config import (
    SHARED_WITH_DATASETS,
    fit_pipelines,
    pedestrian_datasets,
)
from widerperson.progress import track

# These change where and how a run is shown or executed, and not what it computes.
_NO_EFFECT = (
    *("work_dir", "data_root", "benchmark", "resume", "launcher", "env_cfg"),
    *("log_processor", "log_level", "visualizer", "vis_backends"),
    *("num_workers", "persistent_workers", "pin_memory", "val_interval"),
)
_IDLE_HOOKS = (
    *("logger", "checkpoint", "progress", "timer", "visualization", "finite_loss"),
    *("runtime_info", "validation", "provenance"),
)
_FOR_TESTING = ("test_dataloader", "test_evaluator", "test_cfg")


def of_training(config: Config, data: object, starts_from: str | None) -> str:
    """`data` and `starts_from` are fingerprints too."""
    fit_pipelines(config := copy.deepcopy(config))
    for part in (config, *pedestrian_datasets(config)):
        for key in (*SHARED_WITH_DATASETS, "input_size"):  # the data and the pipelines have them
            part.pop(key, None)
    settings = config.to_dict()
    hooks = settings.pop("default_hooks", {})
    settings["hooks"] = {name: hook for name, hook in hooks.items() if name not in _IDLE_HOOKS}
    settings.pop("custom_imports", None)
    for key in ("model", "train_cfg", "train_dataloader"):
        settings[key] = _without(settings.get(key), ("test_cfg",) if key == "model" else _NO_EFFECT)
    settings = _essence(_without(settings, (*_NO_EFFECT, *_FOR_TESTING)))
    sources = code.of_parts(settings, imports_of(config))
    return digest([settings, data, starts_from, sources])


def of_testing(config: Config) -> str:
    """Of what decides the boxes that some weights give."""
    fit_pipelines(config := copy.deepcopy(config))
    described = describe(config)
    settings = _essence([described[key] for key in ("model", "test_pipeline", "precision")])
    return digest([settings, code.of_parts(settings)])


def imports_of(config: Config) -> list[str]:
    names = (config.get("custom_imports") or {}).get("imports") or []
    return [
        Path(n).stem if n.endswith(".py") else n
        for n in ([names] if isinstance(names, str) else names)
    ]


def has_effect(option: str) -> bool:
    """Whether changing this dotted setting can change a result."""
    first, second, *_ = parts = [*option.split("."), ""]
    return not (
        set(parts) & set(_NO_EFFECT) or (first == "default_hooks" and second in _IDLE_HOOKS)
    )


def of_data(split: Split) -> str:
    """Of the boxes as they were read, and of every byte of the images."""
    files = list(dict.fromkeys(p.parent if seq.is_frame(p) else p for p in split.files))
    if absent := [file for file in files if not file.is_file()]:
        raise InputError(f"{absent[0]}: no such file. In all, {len(absent):,} are missing.")
    with ThreadPoolExecutor() as pool:
        contents = list(track(pool.map(checksum, files), "Hashing images", len(files)))
    return digest([split.truth.format, split.truth.sha256(), _other_columns(split.truth), contents])


def _other_columns(truth: Annotations) -> list[object]:
    """What training reads, and scoring does not."""
    columns = [value for value in vars(truth).values() if hasattr(value, "tobytes")]
    hashes = [hashlib.sha256(each.tobytes()).hexdigest() for each in columns]
    return [truth.class_names, hashes, truth.box_kind]


def _without(settings: Mapping[str, Any] | None, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in (settings or {}).items() if key not in keys}


def _essence(value: Any, key: object = "") -> Any:
    """A file that a setting names, such as weights or a sensor's, counts by its content."""
    if isinstance(value, Mapping):
        return {str(name): _essence(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_essence, value))
    with suppress(OSError, RuntimeError, TypeError, ValueError):  # for whatever is no file's path
        if (path := Path(value).expanduser()).is_dir() and key == "weights":  # Hugging Face's
            return [checksum(file) for file in sorted(path.iterdir()) if file.is_file()]
        return checksum(path)
    return value


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:12]
