"""Departures from a plan's configs: a shorter schedule, or another detector under its switches."""

from collections.abc import Mapping
from typing import Any

from mmengine.config import Config

from widerperson.errors import InputError
from widerperson.experiments.configs import load_config
from widerperson.plugin.upstream.registries import nested_dicts

_STEPS = ("max_iters", "val_interval", "begin", "end", "T_max", "step_size")


def differences(
    config: Mapping[str, Any], base: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    """The settings in which `config` differs from `base`, as dotted options.

    >>> differences(dict(a=dict(b=1, c=[2])), dict(a=dict(b=1, c=[3])))
    {'a.c': [2]}
    """
    changed: dict[str, Any] = {}
    for key in {**base, **config}:
        new, old = config.get(key), base.get(key)
        if isinstance(new, Mapping) and isinstance(old, Mapping):
            changed |= differences(new, old, f"{prefix}{key}.")
        elif new != old:
            changed[f"{prefix}{key}"] = new
    return changed


def switched(base: Config, switches: Mapping[str, Any]) -> Config:
    """`base` with a plan's switches, each of which must be a setting that it has."""
    for key in switches:
        part: Any = base
        for name in key.split("."):
            if not isinstance(part, Mapping | Config) or name not in part:
                raise InputError(f"{base.filename}: has no {key} for this plan to switch.")
            part = part[name]
    return load_config(base, switches)


def shorten(config: Config, fraction: float) -> None:
    """Scale every number of iterations, so that the schedule keeps its shape."""

    if "max_iters" not in config.train_cfg:
        raise InputError(f"{config.filename}: counts in epochs, and --shorten cuts iterations.")

    def scaled(steps: int) -> int:
        return steps and max(1, round(steps * fraction))

    for part in nested_dicts([config.train_cfg, config.get("param_scheduler")]):
        part.update({key: scaled(part[key]) for key in _STEPS if key in part})
        if "milestones" in part:
            part["milestones"] = list(map(scaled, part["milestones"]))
    schedulers = config.get("param_scheduler")
    if isinstance(schedulers, list):  # a warm-up of one step would hold the rate down for good
        config.param_scheduler = [
            each for each in schedulers if each.get("end", float("inf")) - each.get("begin", 0) > 1
        ]
    # A run must still save often enough to resume, but not at each of a few steps.
    if (saving := config.get("default_hooks", {}).get("checkpoint")) and "interval" in saving:
        saving.interval = min(saving.interval, max(1, config.train_cfg.max_iters // 4))
