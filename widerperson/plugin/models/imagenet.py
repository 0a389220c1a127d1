"""Starting from a backbone that was trained on ImageNet, or as part of a detector on COCO."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from mmengine.registry import WEIGHT_INITIALIZERS
from torch import Tensor, nn

from widerperson.errors import InputError, SetupError
from widerperson.plugin.runner.checkpoints import load_weights, read_checkpoint

log = logging.getLogger(__name__)

_HUB_FILE = "model.safetensors"
_IN_A_DETECTOR = re.compile(r"(?:model\.)?backbone\.(?:conv_encoder\.)?model\.(.+)")
_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".ckpt", ".tar", ".safetensors")


class ImageNetPart(nn.Module):
    """A pretrained network or a piece of one, whose weights keep the names that they have there."""

    _has_frozen_norms = False

    @property
    def default_weights(self) -> str | None:
        """The Hugging Face name to use where the config gives none."""
        return None

    def expect(self, name: str) -> None:
        """Called with the name of the weights before they are loaded."""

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

    report = "Loaded pretrained weights from %s."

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
        weights = self.read(str(name))
        for part in parts:
            part.expect(str(name))
            load_weights(part, part.select(weights), name)
        log.info(self.report, name)

    def read(self, name: str) -> dict[str, Tensor]:
        """The network's weights, under the names that a classifier gives them."""
        weights = read_checkpoint(_weights_file(name))["state_dict"]
        if _detector_backbone(weights):
            raise InputError(
                f"{name}: is a detector, not an ImageNet classifier. To start from its backbone, "
                "set model.init_cfg.type=COCO."
            )
        return weights


@WEIGHT_INITIALIZERS.register_module(name="COCO")
class CocoInit(ImageNetInit):
    """`ImageNet`'s like for the backbone of a Hugging Face detector: `facebook/detr-resnet-50`.

    The detector must have been built on a network of timm, as DETR and its successors are.
    """

    report = (
        "Loaded the backbone of %s, a detector trained on COCO. That is extra training data: "
        "say so beside any result."
    )

    def read(self, name: str) -> dict[str, Tensor]:
        weights = _detector_backbone(read_checkpoint(_weights_file(name))["state_dict"])
        if not weights:
            raise InputError(
                f"{name}: is not a Hugging Face detector with a backbone from timm. For a "
                "classifier's weights, set model.init_cfg.type=ImageNet."
            )
        return weights


def _detector_backbone(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    found = ((_IN_A_DETECTOR.fullmatch(name), value) for name, value in weights.items())
    return {match[1]: value for match, value in found if match}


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
