"""From a config that states things once to a plain one of mmdet's."""

import copy
import logging
import os
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device

from widerperson.data.searching import is_one_split
from widerperson.errors import InputError
from widerperson.plugin.datasets.classes import require_classes
from widerperson.plugin.datasets.split import split_of
from widerperson.plugin.runner.config import (
    LOADERS,
    blamed_on,
    fit_pipelines,
    pedestrian_datasets,
    runtime,
)
from widerperson.plugin.runner.copies import copies_to_leave_out
from widerperson.plugin.runner.fusing import fused
from widerperson.plugin.runner.joining import complete_datasets
from widerperson.plugin.runner.processes import from_main
from widerperson.plugin.runner.unread import assigned_and_unused, report_unread

log = logging.getLogger(__name__)

SKIPPED = "skipped_validation"  # keeps its settings, for a later run on data that can be scored
_STOCK_HOOKS = ("logger", "checkpoint", "visualization")


def resolve(config: Config) -> Config:
    """A copy that mmengine's own `Runner` can run. Resolving that again changes nothing.

    Its datasets have the top-level `data_root` and its like, and its pipelines the `input_size`. A
    base config cannot do that, as mmengine evaluates it before a child sets the value. It names
    our hooks, and leaves copies of validation images out of training, for which it reads the data.
    """
    config = copy.deepcopy(config)
    report_unread(config, assigned_and_unused(config.filename))
    with blamed_on(config.filename):
        _complete_datasets(config)
        _complete_loaders(config)
        _name_policies(config)
    _keep_splits_apart(config)
    return config


def _complete_datasets(config: Config) -> None:
    complete_datasets(config)
    datasets = pedestrian_datasets(config)
    if datasets and not any(dataset.get("all_classes") for dataset in datasets):
        require_classes(config, ["person"])
    fit_pipelines(config)


def _complete_loaders(config: Config) -> None:
    for name in filter(config.get, LOADERS):
        loader = config[name]
        loader["num_workers"] = min(loader.get("num_workers", 0), os.cpu_count() or 1)
        if not loader["num_workers"]:
            loader["persistent_workers"] = False  # torch refuses the pair
        if torch.cuda.is_available():
            loader.setdefault("pin_memory", True)  # or uploads would block
        if name != "train_dataloader" and pedestrian_datasets(config, name):
            loader.pop("batch_sampler", None)
            # In a batch, images are padded to one size, which changes their boxes.
            if name == "val_dataloader" or not loader.get("batch_size"):
                loader.pop("batch_size", None)


def _name_policies(config: Config) -> None:
    ours, hooks = runtime(), dict(config.get("default_hooks") or {})
    for key in ("custom_imports", "runner_type"):
        config.setdefault(key, ours[key])
    if hooks.get("runtime_info") == dict(type="RuntimeInfoHook"):
        del hooks["runtime_info"]
    for key, hook in ours["default_hooks"].items():
        if key not in _STOCK_HOOKS:
            hooks.setdefault(key, hook)
    config.default_hooks = hooks
    wrapper: dict[str, Any] = config.get("optim_wrapper") or {}
    is_amp = wrapper.get("type") == "AmpOptimWrapper"
    config.setdefault("precision", "auto" if is_amp else "full")
    if isinstance(wrapper.get("optimizer"), dict):
        wrapper["optimizer"] = fused(wrapper["optimizer"], get_device())
        if is_amp or wrapper.get("type", "OptimWrapper") == "OptimWrapper":
            wrapper["type"] = "PedestrianOptimWrapper"
            wrapper.pop("dtype", None)  # which `precision` decides


def _keep_splits_apart(config: Config) -> None:
    training = pedestrian_datasets(config, "train_dataloader")
    scored = pedestrian_datasets(config, "val_dataloader")
    if not (training and scored) or not all(each.get("data_root") for each in training + scored):
        return
    if (copies := from_main(lambda: _copies(training, scored))) is None:
        config[SKIPPED] = {
            key: config[key] for key in ("val_dataloader", "val_cfg", "val_evaluator")
        }
        config.update(dict.fromkeys(config[SKIPPED]))
    for at, dataset in enumerate(training):
        dataset.pop("copies", None)
        if copies and copies[at]:
            dataset["copies"] = copies[at]


def _copies(training: list[dict[str, Any]], scored: list[dict[str, Any]]) -> list[list[str]] | None:
    """For each training dataset, the ids to leave out. None if there can be no score."""
    roots = [dataset["data_root"] for dataset in training]
    for dataset in scored:
        is_own_val = dataset["split"] == "val" and dataset["data_root"] in roots
        if is_own_val and not dataset.get("hold_out") and is_one_split(dataset["data_root"]):
            log.warning(
                f"{dataset['data_root']}: has no val split, so the model will not be scored. To "
                "set a fifth of the images aside for that, give --hold-out 0.2."
            )
            return None
    try:
        splits, others = list(map(split_of, training)), list(map(split_of, scored))
    except InputError:  # the dataset says so when it is built, which inference never does
        return []
    found = [copies_to_leave_out(split, others) for split in splits]
    if None in found:
        log.warning("The training images are copies of validation images: there is no score.")
        return None
    return [each or [] for each in found]
