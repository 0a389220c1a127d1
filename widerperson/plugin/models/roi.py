"""The second stage: pooling each RoI's features, enhancing them, and bounding their memory."""

from typing import Any

import torch
from mmdet.models import StandardRoIHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torchvision.ops import SqueezeExcitation, roi_pool


@MODELS.register_module()
class EnhancedRoIPool(nn.Module):
    """RoIPool on one feature map, then the paper's squeeze-and-excitation block (its Fig. 8).

    The pooling is torchvision's, which is the original Fast R-CNN's, whether or not mmcv is
    compiled: mmcv's rounds differently and has no CPU kernel. It runs in float32, because mmdet's
    extractor would round the boxes to the features' type. `se_reduction=None` removes the block.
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
        with torch.autocast(rois.device.type, enabled=False):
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


@MODELS.register_module()
class ChunkedRoIHead(StandardRoIHead):
    """Holds the activations of `rois_at_once` RoIs at most, with the same result.

    ResNet-50's conv5 keeps several megabytes for each RoI, and dynamic sampling can give thousands.
    In training, all chunks but the last are computed again for the backward pass, which starts with
    the last and so has freed it by then.
    """

    def __init__(self, rois_at_once: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.rois_at_once = rois_at_once

    def _bbox_forward(self, x: tuple[Tensor], rois: Tensor) -> dict[str, Any]:
        ends = range(len(rois) - self.rois_at_once, 0, -self.rois_at_once)  # the last is a full one
        *rest, last = rois.tensor_split(list(reversed(ends)))
        outputs = [checkpoint(self._predict_chunk, x, each, use_reentrant=False) for each in rest]
        outputs.append(self._predict_chunk(x, last))
        scores, offsets = (torch.cat(column) for column in zip(*outputs, strict=True))
        return dict(cls_score=scores, bbox_pred=offsets, bbox_feats=None)

    def _predict_chunk(self, x: tuple[Tensor], rois: Tensor) -> tuple[Tensor, Tensor]:
        result = super()._bbox_forward(x, rois)
        return result["cls_score"], result["bbox_pred"]


@MODELS.register_module()
class ScoreFusingRoIHead(ChunkedRoIHead):
    """Scores a detection by the geometric mean of its own score and its proposal's.

    This is not in the paper. The two stages make different mistakes when neither has trained long.
    """

    def predict_bbox(
        self,
        x: tuple[Tensor],
        batch_img_metas: list[dict[str, Any]],
        rpn_results_list: list[InstanceData],
        rcnn_test_cfg: dict[str, Any],
        rescale: bool = False,
    ) -> list[InstanceData]:
        rois = bbox2roi([proposals.bboxes for proposals in rpn_results_list])
        objectness = torch.cat([proposals.scores for proposals in rpn_results_list])
        outputs = self._bbox_forward(x, rois)
        person = (outputs["cls_score"].softmax(dim=1)[:, 0] * objectness).sqrt()
        fused = torch.stack([person, 1 - person], dim=1).log()  # the box head takes a softmax
        counts = [len(proposals) for proposals in rpn_results_list]
        by_image = (column.split(counts) for column in (rois, fused, outputs["bbox_pred"]))
        return self.bbox_head.predict_by_feat(*by_image, batch_img_metas, rcnn_test_cfg, rescale)
