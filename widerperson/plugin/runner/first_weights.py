"""The weights that training starts from. No layer may stay frozen at random values."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from mmengine.config import Config
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from widerperson.errors import InputError, some_of
from widerperson.plugin.models.imagenet import ImageNetPart
from widerperson.plugin.upstream.registries import nested_dicts

log = logging.getLogger(__name__)

# How our backbones and mmdet's say what is frozen, and the value for nothing.
_NOTHING_FROZEN = dict(_has_frozen_norms=False, norm_eval=False, frozen_stages=-1)


def random_parts(model: nn.Module, config: Config) -> list[str]:
    """The names of the backbone, and of parts like it, for which the config gives no weights.

    A user's own class is never among them, as it may load weights in ways that no config shows.
    """
    is_fine_tuned = config.get("load_from") and not config.get("resume")
    if is_fine_tuned or _names_weights(config.model.get("init_cfg")):
        return []
    parts = [name for name, part in model.named_modules() if isinstance(part, ImageNetPart)]
    is_mmdets = type(getattr(model, "backbone", None)).__module__.startswith("mmdet.")
    if is_mmdets and not _names_weights(config.model.get("backbone")):
        parts.append("backbone")
    return parts


def report_frozen_backbone(model: nn.Module, config: Config) -> None:
    """Say so if none of its weights learns, and which of the two ways to freeze it was taken."""
    learns = {each.requires_grad for name, each in model.named_parameters() if "backbone." in name}
    if learns == {False}:
        rules = nested_dicts(config.get("optim_wrapper"))
        has_no_rate = any(rule.get("lr_mult") == 0 for rule in rules)
        cause = "its lr_mult of 0" if has_no_rate else "model.backbone, whatever its lr_mult"
        log.info(f"The backbone is frozen by {cause}.")


def unfreeze(model: nn.Module, parts: list[str]) -> None:
    """Let all of these parts learn. Freezing is for pretrained layers."""
    if frozen := [name for name in parts if _is_frozen(model.get_submodule(name))]:
        log.warning(
            f"The config gives no weights for {some_of(frozen) or 'the model'}, so training "
            "starts from random ones, and none of those layers is frozen. For pretrained weights, "
            "set its init_cfg."
        )
    for part in map(model.get_submodule, frozen):
        for module in part.modules():
            vars(module).update({k: v for k, v in _NOTHING_FROZEN.items() if k in vars(module)})
        part.requires_grad_(True).train()


def drop_zero_rates(model: nn.Module, parts: list[str], optim_wrapper: Any) -> None:
    """An `lr_mult` of 0 would freeze these parts again."""
    names = [name for part in parts for name, _ in model.get_submodule(part).named_parameters(part)]
    for settings in nested_dicts(optim_wrapper):
        for key, rule in (settings.get("custom_keys") or {}).items():
            if rule.get("lr_mult") == 0 and any(key in name for name in names):
                del rule["lr_mult"]


@contextmanager
def pretrained_required(model: nn.Module) -> Iterator[None]:
    """Round `init_weights`: refuse a `Pretrained` file that does not fit. mmengine only logs that.

    It must fill something, and every frozen batch norm.
    """
    files = {
        name: init["checkpoint"]
        for name, part in model.named_modules()
        for init in nested_dicts(getattr(part, "init_cfg", None))
        if init.get("type") == "Pretrained" and "checkpoint" in init
    }
    filled: set[nn.Module] = set()
    with ExitStack() as stack:
        for layer in model.modules() if files else ():
            hook = layer._register_load_state_dict_pre_hook(partial(_note_filled, filled, layer))
            stack.enter_context(hook)
        yield
    for name, file in files.items():
        model.train()
        layers = dict(model.get_submodule(name).named_modules(prefix=name))
        unfilled = [n for n, each in layers.items() if _is_frozen_norm(each) and each not in filled]
        if unfilled or filled.isdisjoint(layers.values()):
            raise InputError(
                f"{file}: has no weights for {some_of(unfilled) or name or 'the model'}, which "
                "would stay random. Is it for another network, or does init_cfg need a `prefix`?"
            )


def _note_filled(
    filled: set[nn.Module], layer: nn.Module, weights: Mapping[str, Tensor], prefix: str, *_: Any
) -> None:
    for name, own in [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]:
        if own.ndim and getattr(weights.get(prefix + name), "shape", None) == own.shape:
            filled.add(layer)


def _names_weights(settings: object) -> bool:
    return any(
        "weights" in part
        or part.get("type") in ("ImageNet", "COCO")
        or part.get("checkpoint")
        or part.get("pretrained")
        for part in nested_dicts(settings)
    )


def _is_frozen(part: nn.Module) -> bool:
    part.train()
    has_fixed_weights = not all(weights.requires_grad for weights in part.parameters())
    return has_fixed_weights or any(map(_is_frozen_norm, part.modules()))


def _is_frozen_norm(layer: nn.Module) -> bool:
    return isinstance(layer, _BatchNorm) and not layer.training
