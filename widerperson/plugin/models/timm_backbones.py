"""A network of timm as a backbone: one map at stride 8 or 16, or a pyramid."""

import difflib
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from widerperson.errors import InputError
from widerperson.plugin.models.backbones import is_dilated
from widerperson.plugin.models.imagenet import ImageNetPart
from widerperson.plugin.models.vision_transformers import (
    PlainViT,
    any_size_settings,
    in_authors_layout,
    transformer_maps,
)

_PROBE_HW = (128, 192)  # not a classifier's size, so that a network tied to one is found out
_UNCUT = ("EfficientNetFeatures", "MobileNetV3Features")  # which run all their stages regardless
_REFUSALS = (AssertionError, KeyError, NotImplementedError, RuntimeError, TypeError, ValueError)
_NOT_DILATED = (
    "{} cannot be dilated to stride 8 ({}). Set model.backbone.stride=16, or choose a network such "
    "as a ResNet, RegNet, EfficientNet, MobileNet or ConvNeXt."
)
_UNFIT = "{} does not give maps of a regular stride from images of any size ({})."

# It warns that a cut network leaves the classifier's weights unused.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)


def load_timm() -> Any:
    """On first use, as it is slow to import and most models do without it."""
    return import_module("timm")


class _TimmPart(ImageNetPart):
    """The stages of `name` whose strides, as it was trained, are `strides`.

    Building downloads nothing. `channels` has each output's. A transformer cannot be dilated, and
    a plain ViT has only one stride, so their maps are resampled.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, strides: Sequence[int], dilate_to: int | None, frozen_norm: bool
    ) -> None:
        super().__init__()
        self._name, self._strides = _checked_name(name), [dilate_to] if dilate_to else strides
        outline = _outline(name)
        self._settings: dict[str, Any] = any_size_settings(outline)
        self.is_transformer = bool(self._settings)
        stages = {stage["reduction"]: at for at, stage in enumerate(outline.feature_info.info)}
        self._is_plain = self.is_transformer and len(stages) == 1
        if not self._is_plain:
            if absent := [stride for stride in strides if stride not in stages]:
                raise InputError(f"{name} has no stage of stride {absent[0]}, only {[*stages]}.")
            self._settings.update(features_only=True, out_indices=[stages[s] for s in strides])
        if dilates := dilate_to and not self.is_transformer:
            self._settings["output_stride"] = dilate_to
        try:
            self.network = self._create()
            self.channels = self._probe()
        except _REFUSALS as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0].strip(": ")
            raise InputError((_NOT_DILATED if dilates else _UNFIT).format(name, cause)) from error
        self.norms = nn.ModuleList()

        self._normalise_as(self.network.pretrained_cfg)
        if frozen_norm:
            self.freeze_norms()

    @property
    def default_weights(self) -> str | None:
        return self.network.pretrained_cfg.get("hf_hub_id")

    def expect(self, name: str) -> None:
        """Weights of another recipe can fit the network, and want their own normalisation."""
        if (recipe := name.removeprefix("timm/")) in load_timm().list_pretrained():
            self._normalise_as(vars(load_timm().get_pretrained_cfg(recipe)))

    def _normalise_as(self, recipe: Mapping[str, Any]) -> None:
        """Configs normalise as ImageNet does, and some networks were trained otherwise."""
        imagenet_mean = _per_channel(load_timm().data.IMAGENET_DEFAULT_MEAN)
        imagenet_std = _per_channel(load_timm().data.IMAGENET_DEFAULT_STD)
        mean, std = _per_channel(recipe["mean"]), _per_channel(recipe["std"])
        device = next(self.network.parameters()).device
        self.register_buffer("mean", ((mean - imagenet_mean) / imagenet_std).to(device))
        self.register_buffer("std", (std / imagenet_std).to(device))

    def select(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """timm renames a classifier's weights as it cuts the network, so it does the loading."""
        try:
            # Only the uncut network's loading is strict.
            for create in (partial(load_timm().create_model, self._name), self._create):
                source = dict(state_dict=in_authors_layout(weights))  # timm takes it apart
                loaded = create(pretrained=True, pretrained_cfg_overlay=source)
        except _REFUSALS as error:
            raise InputError(f"model.init_cfg's weights are not those of {self._name}.") from error
        new = self.norms.state_dict(prefix="norms.") | {"mean": self.mean, "std": self.std}
        return loaded.state_dict(prefix="network.") | new

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = self._maps((images - self.mean) / self.std)
        if self.norms:
            maps = [norm(each) for norm, each in zip(self.norms, maps, strict=True)]
        return tuple(maps)

    def _maps(self, images: Tensor) -> list[Tensor]:
        if self.is_transformer:
            return transformer_maps(self.network, images, self._strides)
        return self.network(images)

    def _add_norms(self) -> None:
        """A new layer norm on each map, as in ConvNeXt's and Swin's detectors: it is unbounded."""
        self.norms.extend(load_timm().layers.LayerNorm2d(each) for each in self.channels)

    def _create(self, **loading: Any) -> Any:
        network: Any = load_timm().create_model(self._name, **self._settings, **loading)
        if type(network).__name__ in _UNCUT:
            network.blocks = network.blocks[: network.feature_info.get_dicts()[-1]["stage"]]
        return PlainViT(network) if self._is_plain else network

    @torch.enable_grad()
    def _probe(self) -> list[int]:
        """Check the strides on a real pass, and freeze what no output depends on, as DDP needs."""
        self.network.eval()
        outputs = self._maps(torch.zeros(1, 3, *_PROBE_HW))
        for output, stride in zip(outputs, self._strides, strict=True):
            if output.shape[2:] != tuple(side // stride for side in _PROBE_HW):
                raise ValueError(f"an image of {_PROBE_HW} gives {tuple(output.shape[1:])}")
        torch.stack([output.sum() for output in outputs]).sum().backward()
        for parameter in self.network.train().parameters():
            parameter.requires_grad_(parameter.grad is not None)
            parameter.grad = None
        return [output.shape[1] for output in outputs]


@MODELS.register_module()
class TimmBackbone(_TimmPart):
    """The network up to its last stage of stride 16, like ResNet's conv4.

    At `stride=8` that stage is dilated instead of down-sampling, or a transformer's map is
    enlarged. `frozen_norm` fixes the batch norms, as a batch of 2 needs.
    """

    def __init__(self, name: str, stride: int = 8, frozen_norm: bool = True) -> None:
        super().__init__(name, [16], 8 if is_dilated(stride) else None, frozen_norm)
        if self.is_transformer:
            self._add_norms()


@MODELS.register_module()
class TimmPyramid(_TimmPart):
    """Maps of stride 4, 8, 16 and 32, for an FPN."""

    def __init__(self, name: str, frozen_norm: bool = True) -> None:
        super().__init__(name, [4, 8, 16, 32], None, frozen_norm)
        self._add_norms()


def _checked_name(name: str) -> str:
    """Only timm's own names: `hf-hub:` would fetch whatever a checkpoint asked for."""
    known = load_timm().list_pretrained() if "." in name else load_timm().list_models()
    if name in known:
        return name
    guess = "".join(f" Is it {word}?" for word in difflib.get_close_matches(name, known, 1))
    raise InputError(f"timm has no model named {name!r}.{guess}")


def _outline(name: str) -> Any:
    """The network with no weights, to ask what it is made of."""
    try:
        with torch.device("meta"):
            return load_timm().create_model(name, features_only=True)
    except _REFUSALS as error:
        raise InputError(f"{name} gives no feature maps ({error}).") from error


def _per_channel(values: Sequence[float]) -> Tensor:
    return torch.tensor(values).view(3, 1, 1)
