"""The improved Faster R-CNN of Zhang et al., "WiderPerson", section IV-A."""

import copy
from typing import Any

from mmdet.models import FasterRCNN
from mmdet.registry import MODELS


@MODELS.register_module()
class ImprovedFasterRCNN(FasterRCNN):
    """Faster R-CNN on one feature map, in which each of the paper's changes is one setting.

    The anchors and the RoI pooling take their stride from `backbone.stride`, and
    `dynamic_sampling` chooses the sampler of both stages.
    """

    def __init__(self, dynamic_sampling: bool = True, **parts: Any) -> None:
        parts = copy.deepcopy(parts)
        stride = parts["backbone"]["stride"]
        parts["rpn_head"]["anchor_generator"]["strides"] = [stride]
        parts["roi_head"]["bbox_roi_extractor"]["stride"] = stride
        sampler = "DynamicSampler" if dynamic_sampling else "RandomSampler"
        if training := parts.setdefault("train_cfg", None):
            for stage in ("rpn", "rcnn"):
                training[stage]["sampler"].setdefault("type", sampler)
        super().__init__(**parts)
