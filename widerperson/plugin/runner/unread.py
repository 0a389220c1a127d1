"""Finding the settings that nothing reads, which mmdet would pass over in silence."""

import ast
import inspect
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from mmcv.ops import batched_nms
from mmengine.config import Config
from mmengine.runner import Runner

from widerperson.errors import InputError
from widerperson.plugin.runner.config import SHARED_WITH_DATASETS
from widerperson.plugin.upstream.registries import NMS_TYPES

log = logging.getLogger(__name__)

# The top-level settings that we, mmengine or mmdet's scripts read. Any other is only a variable.
_READ_SETTINGS = (
    *inspect.signature(Runner).parameters,
    *SHARED_WITH_DATASETS,
    *("benchmark", "input_size", "levels", "precision", "person_label"),
    *("custom_imports", "runner_type", "compile", "find_unused_parameters", "model_wrapper_cfg"),
    *("sync_bn", "activation_checkpointing", "efficient_conv_bn_eval", "tta_model", "tta_pipeline"),
)
_PLAIN = (int, float, str)
_ALIKE = 0.75  # by difflib; no two values side by side in mmdet's own configs have names as alike
_ALIKE_NMS = 0.8  # which takes softnms for a slip, and not fast_nms
_NMS_RULES = (
    "The type nms takes iou_threshold. The type soft_nms also takes min_score, sigma, and a method "
    "that is linear, gaussian or naive."
)


def check_options(config: Config, keys: Collection[str]) -> None:
    """Refuse an option whose top-level name is neither in the config nor a setting."""
    known = [*config, *_READ_SETTINGS]
    for key in keys:
        if (top := key.split(".")[0]) not in known:
            words = _further_down(key, config.to_dict())[:1] or get_close_matches(top, known, 1)
            guess = "".join(f" Is it {word}?" for word in words)
            raise InputError(f"{config.filename}: has no setting {top!r}.{guess}")
    report_unread(config, (key.split(".")[0] for key in keys))


def report_unread(config: Config, names: Iterable[str]) -> None:
    """Warn of those of these top-level names that are no setting."""
    for name in sorted(set(names) - set(_READ_SETTINGS)):
        guess = "".join(f" Is it {each}?" for each in get_close_matches(name, _READ_SETTINGS, 1))
        log.warning(
            f"{config.filename}: neither mmdet nor widerperson reads a top-level {name!r}. To "
            f"change a value, set it where it is used, as in train_cfg.max_iters.{guess}"
        )


def assigned_and_unused(file: str | None) -> set[str]:
    """In a config that has a base. One that was saved has every variable, used or not."""
    if not (file and file.endswith(".py") and Path(file).is_file()):
        return set()
    tree = ast.parse(Path(file).read_bytes())
    targets = [t for line in tree.body if isinstance(line, ast.Assign) for t in line.targets]
    assigned = {each.id for each in targets if isinstance(each, ast.Name)}
    used = {
        node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)
    }
    return assigned - used - {"_base_"} if "_base_" in assigned else set()


def unread_by_model(config: Config) -> Iterator[str]:
    """A sentence for each misplaced or misspelt setting in `model.train_cfg` and `model.test_cfg`.

    A model looks up what it needs in those, so no constructor refuses the rest.
    """
    parts = [(f"model.{key}", config.model.get(key)) for key in ("train_cfg", "test_cfg")]
    while parts:
        name, part = parts.pop()
        if isinstance(part, Mapping) and ("type" not in part or name.endswith(".nms")):
            parts += [(f"{name}.{key}", value) for key, value in part.items()]
            for key in part:
                if guess := " or ".join(f"{name}.{each}" for each in _meant_by(key, part)):
                    yield f"the model does not read {name}.{key}. Is it {guess}?"
            if part and name.endswith(".nms") and _is_wrong_nms(dict(part)):
                yield f"the model cannot follow {name} = {dict(part)}. {_NMS_RULES}"


def _is_wrong_nms(rule: dict[str, Any]) -> bool:
    """Tried on one box now, as the model would first try it after its training."""
    if (kind := rule.get("type", "nms")) not in NMS_TYPES:  # misspelt, or a user's head's own
        return bool(get_close_matches(str(kind).lower(), NMS_TYPES, cutoff=_ALIKE_NMS))
    try:
        batched_nms(torch.ones(1, 4), torch.ones(1), torch.zeros(1), rule)
    except (AssertionError, RuntimeError, TypeError, ValueError):
        return True
    return False


def _meant_by(key: str, part: Mapping[str, Any]) -> list[str]:
    """Of the settings before `key`, as a base's are: the same name further down, or a like one."""
    before = dict(takewhile(lambda item: item[0] != key, part.items()))
    deeper = _further_down(key, before)
    if deeper or not isinstance(part[key], _PLAIN):
        return deeper
    plain = [name for name, value in before.items() if isinstance(value, _PLAIN)]
    longer = [name for name in plain if name.startswith(key)]
    return longer or get_close_matches(key, plain, 1, _ALIKE)


def _further_down(key: str, settings: Mapping[str, Any]) -> list[str]:
    return [name for name in _dotted(settings) if name.endswith(f".{key}")]


def _dotted(settings: Mapping[str, Any]) -> Iterator[str]:
    """Every key at any depth, as `--cfg-options` spells it."""
    for key, value in settings.items():
        yield key
        yield from (f"{key}.{name}" for name in (_dotted(value) if isinstance(value, dict) else ()))
