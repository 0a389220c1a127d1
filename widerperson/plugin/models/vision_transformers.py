"""What Swin and plain ViTs need to be backbones: images of any size, and maps of any stride."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_PATCH_PX = 16
# An attribute that marks a family of timm's, and the setting that frees it from one image size.
# Unlike `set_input_size`, these keep nothing from one image to the next.
_ANY_SIZE = dict(
    dynamic_img_size=dict(dynamic_img_size=True), dynamic_mask=dict(strict_img_size=False)
)
_DINOV2_NAMES = {  # transformers', and its authors'
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def any_size_settings(network: nn.Module) -> dict[str, Any]:
    """For `timm.create_model`. Empty unless the network is a ViT or a Swin."""
    marks = (mark for module in network.modules() for mark in _ANY_SIZE if hasattr(module, mark))
    return dict(_ANY_SIZE.get(next(marks, ""), {}))


class PlainViT(nn.Module):
    """A ViT's last map, after its own final norm, at stride 16.

    For another size of patch, such as DINOv2's 14 px, the image is resized and the weights are not.
    """

    def __init__(self, vit: Any) -> None:
        super().__init__()
        vit.prune_intermediate_layers(1, prune_norm=False, prune_head=True)
        self.vit, self.pretrained_cfg = vit, vit.pretrained_cfg

    def forward(self, images: Tensor) -> list[Tensor]:
        patch_px = self.vit.patch_embed.patch_size[0]
        size = [side // _PATCH_PX * patch_px for side in images.shape[2:]]
        resized = F.interpolate(images, size, mode="bilinear")
        return self.vit.forward_intermediates(resized, 1, norm=True, intermediates_only=True)


def transformer_maps(network: nn.Module, images: Tensor, strides: Sequence[int]) -> list[Tensor]:
    """A map of (images, channels, rows, columns) for each stride. Images are padded to patches.

    A network that gives one map, of stride 16, gets the simple pyramid of ViTDet (Li et al., 2022).
    Here that interpolates where the paper has new layers: as part of a pretrained backbone, they
    would get too low a rate to leave their random values.
    """
    height, width = images.shape[2:]
    maps = network(F.pad(images, (0, -width % _PATCH_PX, 0, -height % _PATCH_PX)))
    if getattr(network, "output_fmt", None) == "NHWC":
        maps = [each.permute(0, 3, 1, 2) for each in maps]
    return maps if len(maps) > 1 else [_resampled(maps[0], stride) for stride in strides]


def in_authors_layout(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """DINOv2's weights as transformers stores them, renamed so that timm reads them.

    Any others are only copied.
    """
    if "encoder.layer.0.layer_scale1.lambda1" not in weights:
        return dict(weights)
    renamed, known = {}, "|".join(map(re.escape, _DINOV2_NAMES))
    for name, value in weights.items():
        if ".query." in name:
            parts = (name.replace("query", part) for part in ("query", "key", "value"))
            value = torch.cat([weights[part] for part in parts])
        if ".key." not in name and ".value." not in name:
            renamed[re.sub(known, lambda found: _DINOV2_NAMES[found[0]], name)] = value
    return renamed


def _resampled(features: Tensor, stride: int) -> Tensor:
    if stride > _PATCH_PX:
        return F.max_pool2d(features, stride // _PATCH_PX, ceil_mode=True)
    return F.interpolate(features, scale_factor=_PATCH_PX // stride, mode="bilinear")
