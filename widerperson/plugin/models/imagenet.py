"""Starting from ImageNet weights."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from mmengine.registry import WEIGHT_INITIALIZERS
from torch import Tensor, nn

from widerperson.errors import InputError, SetupError
from widerperson.plugin.checkpoints import load_weights, read_checkpoint

log = logging.getLogger(__name__)

_HUB_FILE = "model.safetensors"
_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".ckpt", ".tar", ".safetensors")


class ImageNetPart(nn.Module):
    """A piece of a classification network, whose weights keep the names that they have there."""

    _has_frozen_norms = False

    @property
    def default_weights(self) -> str | None:
        """The Hugging Face name to use where the config gives none."""
        return None

    def freeze_norms(self) -> None:
        """Fix every batch norm's statistics, scale and shift."""
        self._has_frozen_norms = True
        self.train(self.training)

    def train(self, mode: bool = True) -> "ImageNetPart":
        super().train(mode)
        for module in self.modules() if self._has_frozen_norms else ():
            if isinstance(module, nn.BatchNorm2d):
                module.eval().requires_grad_(False)
        return self

    def select(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """This part's share of a whole network's weights."""
        layers = {name for name, _ in self.named_children()}
        return {name: value for name, value in weights.items() if name.split(".")[0] in layers}


@WEIGHT_INITIALIZERS.register_module(name="ImageNet")
class ImageNetInit:
    """A detector's `init_cfg`, which fills its backbone and per-RoI layers from one set of weights.

    `weights` is a Hugging Face name such as `timm/vgg16.tv_in1k`, or a file of timm's or
    torchvision's; None is a timm backbone's own. A missing weight is an error,
    where mmengine's `Pretrained` only logs it.
    """

    def __init__(self, weights: str | None = None) -> None:
        self.weights = weights

    def __call__(self, model: nn.Module) -> None:
        parts = [module for module in model.modules() if isinstance(module, ImageNetPart)]
        if not parts:
            raise InputError(
                "No part of this model takes ImageNet weights. With a backbone that loads its "
                "own, set model.init_cfg=None."
            )
        if not (name := self.weights or parts[0].default_weights):
            raise InputError(
                "This backbone has no ImageNet weights of its own. Give a name or a file as "
                "model.init_cfg.weights, or start from random ones with model.init_cfg=None."
            )
        weights = read_checkpoint(_weights_file(str(name)))["state_dict"]
        for part in parts:
            load_weights(part, part.select(weights), name)
        log.info("Loaded ImageNet weights from %s.", name)


def _weights_file(name: str) -> str:
    is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not name.endswith(_FILE_SUFFIXES)
    if Path(name).is_file() or not is_hub_name:
        return name
    if isinstance(cached := try_to_load_from_cache(name, _HUB_FILE), str):
        return cached
    try:
        return hf_hub_download(name, _HUB_FILE)
    except Exception as error:  # the client's errors differ by version and share no base
        raise SetupError(
            f"{name} cannot be downloaded from Hugging Face ({type(error).__name__}). Check the "
            f"name and the network, or fetch its {_HUB_FILE} elsewhere and give "
            "--cfg-options model.init_cfg.weights=FILE."
        ) from None
