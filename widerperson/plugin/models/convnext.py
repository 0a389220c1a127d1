"""ConvNeXt (Liu et al., 2022) under the names that mmpretrain gives its weights.

AODRaw's checkpoints have those names. For any other use, `TimmPyramid` has every size of it.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from widerperson.plugin.models.imagenet import ImageNetPart
from widerperson.plugin.models.timm_backbones import load_timm

_FROM_TIMM = {
    r"^stem\.": "downsample_layers.0.",
    r"^stages\.(\d)\.downsample\.": r"downsample_layers.\1.",
    r"\.blocks\.": ".",
    r"\.conv_dw\.": ".depthwise_conv.",
    r"\.mlp\.fc": ".pointwise_conv",
}


class _Block(nn.Module):
    def __init__(self, channels: int, layer_scale: float, drop_rate: float) -> None:
        super().__init__()
        self.depthwise_conv = nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
        self.norm = nn.LayerNorm(channels, eps=1e-6)
        self.pointwise_conv1 = nn.Linear(channels, 4 * channels)
        self.pointwise_conv2 = nn.Linear(4 * channels, channels)
        self.gamma = nn.Parameter(torch.full((channels,), layer_scale))
        self.drop_path = load_timm().layers.DropPath(drop_rate)

    def forward(self, features: Tensor) -> Tensor:
        cells = self.norm(self.depthwise_conv(features).movedim(1, -1))
        mixed = self.pointwise_conv2(nn.functional.gelu(self.pointwise_conv1(cells)))
        return features + self.drop_path((self.gamma * mixed).movedim(-1, 1))


@MODELS.register_module()
class ConvNeXtPyramid(ImageNetPart):
    """The maps of stride 4, 8, 16 and 32, each through a layer norm. The default is ConvNeXt-T."""

    def __init__(
        self,
        depths: Sequence[int] = (3, 3, 9, 3),
        channels: Sequence[int] = (96, 192, 384, 768),
        layer_scale: float = 1.0,
        drop_path_rate: float = 0.0,
    ) -> None:
        super().__init__()
        norm = load_timm().layers.LayerNorm2d
        stem = nn.Sequential(nn.Conv2d(3, channels[0], 4, stride=4), norm(channels[0]))
        halving = (
            nn.Sequential(norm(before), nn.Conv2d(before, after, 2, stride=2))
            for before, after in pairwise(channels)
        )
        self.downsample_layers = nn.ModuleList([stem, *halving])
        rates = iter(torch.linspace(0, drop_path_rate, sum(depths)).tolist())
        self.stages = nn.ModuleList(
            nn.Sequential(*(_Block(width, layer_scale, next(rates)) for _ in range(depth)))
            for depth, width in zip(depths, channels, strict=True)
        )
        for at, width in enumerate(channels):
            self.add_module(f"norm{at}", norm(width))

    def select(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """From timm's classifier, which has none of the outputs' norms."""
        own = {name: value for name, value in self.state_dict().items() if name.startswith("norm")}
        for name, value in weights.items():
            for pattern, replacement in _FROM_TIMM.items():
                name = re.sub(pattern, replacement, name)
            own[name] = value
        return super().select(own)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features, outputs = images, []
        for at, (halve, stage) in enumerate(zip(self.downsample_layers, self.stages, strict=True)):
            features = stage(halve(features))
            outputs.append(self.get_submodule(f"norm{at}")(features))
        return tuple(outputs)
