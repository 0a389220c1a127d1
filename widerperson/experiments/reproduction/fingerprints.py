"""What makes two runs the same: their settings, their code and the content of their files."""

import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mmengine.config import Config

from widerperson.data import Annotations
from widerperson.data.images import seq
from widerperson.errors import InputError
from widerperson.experiments.reproduction import code
from widerperson.outputs import checksum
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
_SCORING = ("test_dataloader", "test_evaluator", "test_cfg")
_FILES = ("load_from", "weights", "checkpoint")


def of_training(config: Config, data: str, starts_from: str | None) -> str:
    """`data` and `starts_from` are fingerprints too."""
    settings = config.to_dict()
    hooks = settings.pop("default_hooks", {})
    settings["hooks"] = {name: hook for name, hook in hooks.items() if name not in _IDLE_HOOKS}
    sources = [code.of_packages(code.TRAINING), code.of_own_parts(config)]
    return _digest([_essence(settings, (*_NO_EFFECT, *_SCORING)), data, starts_from, sources])


def has_effect(option: str) -> bool:
    """Whether changing this dotted setting can change a result."""
    first, second, *_ = parts = [*option.split("."), ""]
    return not (
        set(parts) & set(_NO_EFFECT) or (first == "default_hooks" and second in _IDLE_HOOKS)
    )


def of_test(config: Config, data: str) -> str:
    """Among the tests of one training."""
    keys = ("test_dataloader", "test_evaluator", "input_size", "precision")
    settings = {key: config.to_dict().get(key) for key in keys} | {"model": config.model.test_cfg}
    return _digest([_essence(settings, _NO_EFFECT), data, code.of_packages(code.SCORING)])


def of_data(truth: Annotations) -> str:
    paths = (truth.image_path(image) for image in truth.images)
    files = list(dict.fromkeys(path.parent if seq.is_frame(path) else path for path in paths))
    if absent := [file for file in files if not file.is_file()]:
        raise InputError(f"{absent[0]}: no such file. In all, {len(absent):,} are missing.")
    with ThreadPoolExecutor() as pool:
        contents = list(track(pool.map(checksum, files), "Hashing images", len(files)))
    classes = [truth.class_names[number] for number in truth.class_ids.tolist()]
    return _digest([truth.format, truth.sha256(), classes, contents])


def _essence(value: Any, skipped: tuple[str, ...], key: str = "") -> Any:
    if isinstance(value, Mapping):
        return {str(k): _essence(v, skipped, k) for k, v in value.items() if k not in skipped}
    if isinstance(value, list | tuple):
        return [_essence(item, skipped) for item in value]
    is_file = key in _FILES and isinstance(value, str) and Path(value).is_file()
    return checksum(Path(value)) if is_file else value


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:12]
