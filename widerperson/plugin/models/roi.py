"""The layers of the second stage: pooling each RoI's features, and enhancing them."""

import torch
from mmdet.registry import MODELS
from mmengine.device import get_device
from torch import Tensor, nn
from torchvision.ops import SqueezeExcitation, roi_pool

from widerperson.plugin.models import cpu_pooling, selection


@MODELS.register_module()
class EnhancedRoIPool(nn.Module):
    """RoIPool on one feature map, then the paper's squeeze-and-excitation block (its Fig. 8).

    The pooling is torchvision's, which is the original Fast R-CNN's, or on a CPU our equal of it.
    mmcv's rounds differently and has no CPU kernel. The boxes stay in float32, where mmdet's
    extractor would round them to the features' type. `se_reduction=None` removes the block.
    """

    num_inputs = 1

    def __init__(self, channels: int, size: int, stride: int, se_reduction: int | None) -> None:
        super().__init__()
        self.size, self.stride = size, stride
        self.se = (
            SqueezeExcitation(channels, max(1, channels // se_reduction)) if se_reduction else None
        )

    def forward(self, features: tuple[Tensor], rois: Tensor) -> Tensor:
        """`rois` are rows of `image x1 y1 x2 y2`. Returns (rois, channels, size, size)."""
        [feature_map] = features
        device_type = get_device() if self.training else rois.device.type
        is_on_cpu = device_type == "cpu" and not selection.is_exporting()
        with torch.autocast(rois.device.type, enabled=False):
            pooled = (
                cpu_pooling.roi_pool(feature_map, rois, self.size, self.stride)
                if is_on_cpu
                else None
            )
            if pooled is None:
                pooled = roi_pool(feature_map.float(), rois, self.size, 1 / self.stride)
        pooled = pooled.to(feature_map.dtype)
        return self.se(pooled) if self.se else pooled


@MODELS.register_module()
class FullyConnectedRoILayers(nn.Sequential):
    """Two layers on each RoI, in the manner of VGG's fc6 and fc7, learnt from scratch."""

    def __init__(self, in_features: int, width: int) -> None:
        first, second = nn.Linear(in_features, width), nn.Linear(width, width)
        super().__init__(nn.Flatten(), first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))
        for layer in (first, second):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
