"""Settings that our configs state once, and checks that need no data."""

import os
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device

from widerperson.errors import InputError
from widerperson.plugin.datasets.batches import usual_batch_size
from widerperson.plugin.datasets.classes import require_classes
from widerperson.plugin.datasets.input_size import move_to_size, size_pair
from widerperson.plugin.upstream.registries import nested_dicts

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
_HINTS = {
    "registry": " If it is your own, list its module in custom_imports.",
    "unexpected keyword": " A part that replaces one of another type needs _delete_=True.",
}
SHARED_WITH_DATASETS = ("data_root", "images", "person_category")


def pedestrian_datasets(config: Config, *loaders: str) -> list[dict[str, Any]]:
    """The settings of each `PedestrianDataset` in `loaders` (default: all), wrapped or not."""
    return [
        settings
        for loader in loaders or LOADERS
        for settings in nested_dicts(config.get(loader))
        if settings.get("type") == "PedestrianDataset"
    ]


def complete(config: Config) -> None:
    """Hand the top-level `data_root` and `input_size` to the datasets, and check the classes.

    A base config cannot do this itself: mmengine evaluates it before a child sets the value.
    """
    datasets = pedestrian_datasets(config)
    for dataset in datasets:
        for key in SHARED_WITH_DATASETS:
            if config.get(key) is not None:
                dataset.setdefault(key, config[key])
        if dataset.get("data_root") is None:
            raise InputError("This config names no dataset. Give its folder with --data-root.")
    resize_to_input_size(config)
    if datasets and not any(dataset.get("all_classes") for dataset in datasets):
        require_classes(config, ["person"])
    for loader in filter(None, map(config.get, LOADERS)):
        loader["num_workers"] = min(loader.get("num_workers", 0), os.cpu_count() or 1)
        if not loader["num_workers"]:
            loader["persistent_workers"] = False  # torch refuses the pair
        if torch.cuda.is_available():
            loader.setdefault("pin_memory", True)  # or uploads would block
    for name in ("val_dataloader", "test_dataloader"):
        _batch_like_shapes(config.get(name), config.model.get("data_preprocessor") or {})


def _batch_like_shapes(loader: Any, preprocessor: Mapping[str, Any]) -> None:
    if loader and loader.get("batch_size", 1) is None:
        loader["batch_size"] = usual_batch_size(get_device())
    if not loader or loader["dataset"].get("type") != "PedestrianDataset":
        return
    ours = dict(type="LikeShapesBatchSampler")
    is_open = (loader.get("batch_sampler") or ours)["type"] == ours["type"]  # a saved config has it
    if is_open and loader.get("batch_size", 1) > 1:
        divisor = preprocessor.get("pad_size_divisor", 1)
        loader["batch_sampler"] = dict(ours, pad_size_divisor=divisor)


def resize_to_input_size(config: Config) -> None:
    if size := config.get("input_size"):
        for key in (*LOADERS, "custom_hooks"):  # a hook may switch to a pipeline of its own
            move_to_size(config.get(key), size_pair(size))


@contextmanager
def blamed_on(config: object) -> Iterator[None]:
    """While parts are built from a config, these errors come from a wrong name or setting in it."""
    try:
        yield
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = str(error.args[0] if error.args else "").split(" Please check")[0]
        if not cause:  # mmdet checks many settings with a bare `assert`
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"`{place.line}` in {Path(place.filename).name}"
        hint = next((text for sign, text in _HINTS.items() if sign in cause), "")
        message = f"{config}: cannot be built ({type(error).__name__}: {cause}).{hint}"
        raise InputError(message) from error
