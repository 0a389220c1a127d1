"""Loading a config and applying the user's changes to it."""

import argparse
import copy
import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction

from widerperson.errors import InputError, WiderPersonError
from widerperson.files import StrPath
from widerperson.plugin.models.hugging_face.config import fit_to_model
from widerperson.plugin.models.hugging_face.loading import PREFIX
from widerperson.plugin.runner.checkpoints import trained_on
from widerperson.plugin.runner.config import (
    LOADERS,
    SHARED_WITH_DATASETS,
    blamed_on,
    pedestrian_datasets,
    runtime,
)
from widerperson.plugin.runner.joining import replace_joined_roots
from widerperson.plugin.runner.mmdet_configs import has_left_coco, use_pedestrian_data
from widerperson.plugin.runner.resolving import SKIPPED, resolve
from widerperson.plugin.runner.unread import check_options, unread_by_model
from widerperson.plugin.upstream.registries import require_registered
from widerperson.shipped import config_path
from widerperson.user_modules import import_user_modules

log = logging.getLogger(__name__)

_ONE_BASE = (
    " Two bases state the same setting. One of mmdet's configs needs none of ours beside it: "
    "--data-root gives it our data and metric."
)


def load_config(
    config: Config | StrPath, options: Mapping[str, Any] | None = None, **settings: Any
) -> Config:
    """Load a config, as in `load_config("custom/crowd_small", {"train_cfg.max_iters": 10})`.

    `settings` are top-level options that are skipped when None. One of mmdet's own configs gets our
    datasets and metric when it is given a `data_root`.
    """
    loaded = copy.deepcopy(config) if isinstance(config, Config) else _read(config)
    loaded.update(loaded.pop(SKIPPED, {}))
    changes = merged(options or {}, settings)
    check_options(loaded, changes)
    if "model" not in loaded:
        raise InputError(f"{loaded.filename}: has no model. Is it only a part of a config?")
    with blamed_on(loaded.filename):
        if not pedestrian_datasets(loaded) and (changes.get("data_root") or has_left_coco(loaded)):
            use_pedestrian_data(loaded)
        if changes.get("data_root") and replace_joined_roots(loaded, changes["data_root"]):
            del changes["data_root"]
        # A saved config has these in each dataset, where they would win.
        for dataset in pedestrian_datasets(loaded):
            for key in changes.keys() & SHARED_WITH_DATASETS:
                dataset.pop(key, None)
                dataset.pop("copies", None)  # which were found in the other data
        stated = list(unread_by_model(loaded))
        loaded.merge_from_dict(changes)
        for unread in unread_by_model(loaded):
            if unread not in stated:
                raise InputError(f"{loaded.filename}: {unread}")
            if not isinstance(config, Config):  # not refused: an earlier run's config must open
                log.warning(f"{loaded.filename}: {unread}")
    return loaded


def resolve_config(
    config: Config | StrPath, options: Mapping[str, Any] | None = None, **settings: Any
) -> Config:
    """`load_config`, as plain mmdet: for mmengine's own `Runner`, or to dump for mmdet's scripts.

    For example, `resolve_config("custom/crowd_small", data_root="my_photos", work_dir="run")`.
    """
    return resolve(load_config(config, options, **settings))


def config_of_checkpoint(meta: Mapping[str, Any], checkpoint: StrPath) -> Config:
    """All that testing needs, from what one of our checkpoints says of itself."""
    if not (meta.get("model") and meta.get("test_pipeline")):
        raise InputError(
            f"{checkpoint}: does not describe its model, as those from `widerperson train` do. "
            "Give its config too: before it for `test`, and otherwise with --config."
        )
    require_registered([meta["model"], meta["test_pipeline"]], checkpoint)
    settings = runtime()
    classes = (meta.get("dataset_meta") or {}).get("classes", ())
    dataset = dict(
        type="PedestrianDataset",
        split=None,
        test_mode=True,
        all_classes=len(classes) > 1,
        pipeline=meta["test_pipeline"],
    )
    settings |= {key: meta.get(key) for key in ("model", "benchmark", "person_label")}
    settings |= dict(
        precision=meta.get("precision", "full"),
        data_root=trained_on(meta).get("path"),
        test_dataloader=dict(dataset=dataset),
    )
    return Config(settings, cfg_text=" ", filename=str(checkpoint))


def parse_options(assignments: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` strings, read as mmdet's `--cfg-options` reads them."""
    options: dict[str, Any] = {}
    for assignment in assignments:
        try:
            DictAction([], "one")(None, parsed := argparse.Namespace(one={}), [assignment])
        except (ValueError, AssertionError):
            raise InputError(
                f"--cfg-options {assignment}: expected KEY=VALUE, with any brackets closed."
            ) from None
        options = merged(options, parsed.one) | parsed.one  # which may set one to None
    return options


def merged(options: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """With those of `more` that are not None. One setting cannot have two values."""
    given = {k: str(v) if isinstance(v, Path) else v for k, v in more.items() if v is not None}
    for key in given.keys() & options.keys():
        if str(given[key]) != str(options[key]):
            raise InputError(f"{key} is given twice, as {options[key]} and as {given[key]}.")
    return {**options, **given}


def _read(name: StrPath) -> Config:
    detector = str(name).removeprefix(PREFIX) if str(name).startswith(PREFIX) else None
    path = Path("_base_/hugging_face" if detector else name).expanduser()
    path = path if path.is_file() else Path(config_path(path))
    if path.suffix not in (".py", ".json", ".yaml", ".yml"):
        raise InputError(f"{path}: expected a config, which is a .py file or a shipped name.")
    try:
        loaded = Config.fromfile(path, import_custom_modules=False)
        for key in filter(loaded.get, LOADERS):  # so that steps put into a base's list have `.type`
            loaded[key] = loaded[key].to_dict()
        own = loaded.get("custom_imports") or {}
        modules = own.get("imports") or ()
        for module in [modules] if isinstance(modules, str) else modules:
            with suppress(InputError) if own.get("allow_failed_imports") else nullcontext():
                import_user_modules([module], path)
        if detector:
            loaded.model.init_cfg.weights = detector
            loaded.work_dir = f"work_dirs/{Path(detector).absolute().name}_finetuned"
        fit_to_model(loaded)
        return loaded
    except WiderPersonError:
        raise
    except Exception as error:  # a config is Python, and can raise anything
        cause = f"{type(error).__name__}: {error.__cause__ or error}".splitlines()[0]
        advice = _ONE_BASE if "Duplicate key" in cause else ""
        raise InputError(f"{path}: cannot be loaded ({cause}).{advice}") from error
