"""Looking into a config."""

import copy
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config

from rawlight.photos.depth import checked_levels
from widerperson.errors import InputError
from widerperson.plugin.datasets.input_size import move_to_size, size_pair
from widerperson.plugin.upstream.registries import nested_dicts
from widerperson.shipped import CONFIG_DIR

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
_HINTS = {
    "registry": " If it is your own, list its module in custom_imports, or give --import.",
    "unexpected keyword": " A part that replaces one of another type needs _delete_=True.",
}
SHARED_WITH_DATASETS = ("data_root", "images", "person_category", "hold_out")


def pedestrian_datasets(config: Config, *loaders: str) -> list[dict[str, Any]]:
    """The settings of each `PedestrianDataset` in `loaders` (default: all), wrapped or not."""
    return [
        settings
        for loader in loaders or LOADERS
        for settings in nested_dicts(config.get(loader))
        if settings.get("type") == "PedestrianDataset"
    ]


def runtime() -> dict[str, Any]:
    """The settings that all our configs share."""
    return Config.fromfile(CONFIG_DIR / "_base_" / "runtime.py").to_dict()


def fit_pipelines(config: Config) -> None:
    """Give them the top-level `input_size` and `levels`."""
    for key in (*LOADERS, "custom_hooks"):  # a hook may switch to a pipeline of its own
        if config.get("input_size"):
            move_to_size(config.get(key), size_pair(config.input_size))
        for step in nested_dicts(config.get(key)) if config.get("levels") else ():
            if step.get("type") == "LoadUprightImage":
                step["levels"] = checked_levels(config.levels)


def require_fitted(config: Config) -> None:
    """mmengine's own runner knows nothing of `input_size`, and would train at another size."""
    fit_pipelines(fitted := copy.deepcopy(config))
    if fitted.to_dict() != config.to_dict():
        raise InputError(
            "This config's pipelines do not have its input_size or its levels yet. Give the "
            "runner `widerperson.experiments.resolve_config(config)`."
        )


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


def input_size_of(pipeline: Any) -> tuple[int, int] | None:
    """The size that it resizes images to fit, if it has one."""
    scales = (step.get("scale") for step in nested_dicts(pipeline) if step.get("keep_ratio"))
    return next(map(size_pair, filter(None, scales)), None)
