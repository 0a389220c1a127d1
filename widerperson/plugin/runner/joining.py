"""Giving a config's datasets their folders. Several are trained on together and scored apart."""

import copy
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from widerperson.data.names import numbered
from widerperson.data.searching import is_one_split
from widerperson.data.splits import dataset_name
from widerperson.errors import InputError
from widerperson.plugin.runner.config import LOADERS, SHARED_WITH_DATASETS, pedestrian_datasets
from widerperson.plugin.upstream.registries import nested_dicts

log = logging.getLogger(__name__)

Settings = dict[str, Any]
_OWN_META = ["annotations", "hold_out"]  # in which joined datasets differ


def listed_roots(data_root: object) -> list[Settings]:
    """`data_root` is a folder, a dataset's own settings with one, or a list of either.

    The weights are scaled so that the least is 1.

    >>> listed_roots(["a", dict(data_root="b", weight=0.5)])
    [{'data_root': 'a', 'weight': 2.0}, {'data_root': 'b'}]
    """
    given: Any = data_root if isinstance(data_root, list | tuple) else [data_root]
    roots = [dict(each) if isinstance(each, Mapping) else dict(data_root=each) for each in given]
    weights = [root.pop("weight", 1) for root in roots]
    if not all(isinstance(each, int | float) and each > 0 for each in weights):
        raise InputError(f"The datasets' weights are {weights}; expected numbers above 0.")
    for root, weight in zip(roots, weights, strict=True):
        root |= {key: str(value) for key, value in root.items() if isinstance(value, Path)}
        root |= dict(weight=weight / min(weights)) if weight > min(weights) else {}
    places = [(Path(root["data_root"]).expanduser().resolve(), root.get("split")) for root in roots]
    if twice := [place for place in places if places.count(place) > 1]:
        raise InputError(f"{twice[0][0]} is given twice. To draw it more often, give it a weight.")
    return roots


def replace_joined_roots(config: Config, data_root: object) -> bool:
    """If a loader joins several datasets, give them these folders in turn, and return True."""

    def root_of(dataset: Settings) -> str:
        return str(dataset.get("data_root") or config.get("data_root"))

    for loader in LOADERS:
        old = dict.fromkeys(map(root_of, pedestrian_datasets(config, loader)))
        if len(old) > 1:
            break
    else:
        return False
    if len(roots := listed_roots(data_root)) != len(old):
        raise InputError(
            f"{config.filename}: its {loader} joins {len(old)} datasets, and --data-root would "
            f"replace them with {len(roots)}. Give it once for each, in order, or leave it out."
        )
    new = dict(zip(old, roots, strict=True))
    for loader in LOADERS:
        for dataset in pedestrian_datasets(config, loader):
            dataset.pop("copies", None)  # which were found in the other data
            dataset.update(_for_loader(new.get(root_of(dataset), {}), loader))
    return True


def complete_datasets(config: Config) -> None:
    """Pass the top-level `data_root` and its like on to each dataset that has none of its own."""
    if isinstance(config.get("data_root"), list | tuple | Mapping):
        _spread(config, listed_roots(config.data_root))
    for dataset in pedestrian_datasets(config):
        dataset.setdefault("split", "train")
        for key in SHARED_WITH_DATASETS:
            if config.get(key) is not None and dataset.get(key) is None:
                dataset[key] = config[key]
    _share_box_kinds(config)
    for part in nested_dicts([config.get(loader) for loader in LOADERS]):
        if part.get("type") == "ConcatDataset" and pedestrian_datasets(config):
            part["ignore_keys"] = sorted({*_OWN_META, *(part.get("ignore_keys") or ())})
    for stage in ("val", "test"):
        if len(datasets := pedestrian_datasets(config, f"{stage}_dataloader")) > 1:
            config[f"{stage}_evaluator"] = _metrics_for(datasets, config[f"{stage}_evaluator"])


def stated_box_kinds(config: Config) -> dict[str, str | None]:
    """The `boxes` of each training dataset, by its name. They hold for its other splits too.

    What an annotation file says of its boxes holds only for that file.
    """
    trained = pedestrian_datasets(config, "train_dataloader")
    return {dataset_name(d["data_root"]): d.get("boxes") for d in trained if d.get("data_root")}


def _share_box_kinds(config: Config) -> None:
    kinds = stated_box_kinds(config)
    for dataset in pedestrian_datasets(config, "val_dataloader", "test_dataloader"):
        if dataset.get("data_root") and (kind := kinds.get(dataset_name(dataset["data_root"]))):
            dataset["boxes"] = dataset.get("boxes") or kind


def _spread(config: Config, roots: list[Settings]) -> None:
    """Each dataset becomes one for each folder. Those with a val split are validated on."""
    if len(roots) > 1 and config.get("images"):
        raise InputError("--images is for one dataset. In a config, each data_root can have one.")
    undivided = [root for root in roots if is_one_split(root["data_root"])]
    if undivided and config.get("hold_out"):
        for root in undivided:
            root.setdefault("hold_out", config.hold_out)
        config.hold_out = None
    scored = [root for root in roots if root not in undivided or root.get("hold_out")] or roots[:1]
    for root in roots if config.get("val_dataloader") else ():
        if root not in scored:
            log.warning(f"{root['data_root']}: has no val split, so it is only trained on.")
    for loader, own in zip(LOADERS, (roots, scored, scored[:1]), strict=True):
        for dataset in [d for d in pedestrian_datasets(config, loader) if not d.get("data_root")]:
            if len(roots) > 1 and dataset.get("all_classes"):
                raise InputError("A model of all classes trains on one dataset.")
            parts = [copy.deepcopy(dict(dataset)) | _for_loader(root, loader) for root in own]
            dataset.clear()
            dataset.update(
                parts[0] if len(own) == 1 else dict(type="ConcatDataset", datasets=parts)
            )
    config.data_root = None


def _for_loader(root: Settings, loader: str) -> Settings:
    is_training = loader == "train_dataloader"
    scored = (*SHARED_WITH_DATASETS, "boxes")
    return {key: each for key, each in root.items() if is_training or key in scored}


def _metrics_for(datasets: list[Settings], evaluator: Any) -> list[Settings]:
    """A `MissRateMetric` for each, like the config's first; or if it has as many, like its own."""
    metrics = [part for part in nested_dicts(evaluator) if "type" in part]
    ours = [each for each in metrics if each["type"] == "MissRateMetric"]
    others = [each for each in metrics if each not in ours]
    names = numbered([dataset_name(each.get("data_root") or "") for each in datasets])
    ours = ours if len(ours) == len(datasets) else ours[:1] * len(datasets)
    for at, metric in enumerate(ours):
        datasets[at]["name"] = names[at]
        place = {key: datasets[at].get(key) for key in (*SHARED_WITH_DATASETS, "split")}
        ours[at] = {**metric, "prefix": names[at], "dataset": place}
    return ours + others
