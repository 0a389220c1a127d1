"""The last layers of the heads, which stay in float32 under mixed precision.

bfloat16 has four values from 0.99 to 1, and the miss rate is decided among the top scores. Autocast
never lowers an elementwise op, so all the scores and box arithmetic that follow are float32 too.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmdet.models import SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor, nn


@contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """No autocast, and no TF32, in which a GPU's float32 convolutions keep only 10 bits."""
    cudnn = torch.backends.cudnn
    allowed, cudnn.allow_tf32 = cudnn.allow_tf32, False
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        cudnn.allow_tf32 = allowed


class Float32Conv2d(nn.Conv2d):
    @classmethod
    def like(cls, conv: nn.Conv2d) -> "Float32Conv2d":
        size = conv.kernel_size[0]
        return cls(conv.in_channels, conv.out_channels, size, padding=size // 2)

    def forward(self, features: Tensor) -> Tensor:
        with full_float32(features.device):
            return super().forward(features.float())


@MODELS.register_module()
class Float32Linear(nn.Linear):
    """For a box head's `cls_predictor_cfg` and `reg_predictor_cfg`."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())


@MODELS.register_module()
class Float32RoIExtractor(SingleRoIExtractor):
    """For a pyramid. mmdet's rounds the RoIs to the features' type."""

    def forward(self, feats: tuple[Tensor, ...], rois: Tensor, *args: float | None) -> Tensor:
        with torch.autocast(rois.device.type, enabled=False):
            return super().forward([each.float() for each in feats], rois, *args)
