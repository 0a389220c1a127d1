"""The improved Faster R-CNN of Zhang et al., "WiderPerson", section IV-A."""

import copy
from typing import Any

from mmdet.models import FasterRCNN
from mmdet.registry import MODELS

from widerperson.errors import InputError
from widerperson.plugin.models.timm_backbones import TimmBackbone


@MODELS.register_module()
class ImprovedFasterRCNN(FasterRCNN):
    """Faster R-CNN on one feature map, in which each of the paper's changes is one setting.

    The anchors and the RoI pooling take their stride from `backbone.stride`, and
    `dynamic_sampling` chooses the sampler of both stages. For a backbone with no such setting,
    state its stride as `feature_stride`. A `TimmBackbone` also sizes the layers that follow it.
    """

    def __init__(
        self, dynamic_sampling: bool = True, feature_stride: int | None = None, **parts: Any
    ) -> None:
        parts = copy.deepcopy(parts)
        if not (stride := feature_stride or parts["backbone"].get("stride")):
            raise InputError("This backbone has no `stride`, so set model.feature_stride.")
        parts["rpn_head"]["anchor_generator"]["strides"] = [stride]
        parts["roi_head"]["bbox_roi_extractor"]["stride"] = stride
        backbone = MODELS.build(parts["backbone"])
        parts["backbone"] = dict(type=lambda: backbone)  # or mmdet would build it again
        if isinstance(backbone, TimmBackbone):
            [channels] = backbone.channels
            pool, layers = (parts["roi_head"][key] for key in ("bbox_roi_extractor", "shared_head"))
            parts["rpn_head"]["in_channels"] = pool["channels"] = channels
            if layers["type"] == "FullyConnectedRoILayers":
                layers["in_features"] = channels * pool["size"] ** 2
        sampler = "DynamicSampler" if dynamic_sampling else "RandomSampler"
        if training := parts.setdefault("train_cfg", None):
            for stage in ("rpn", "rcnn"):
                training[stage]["sampler"].setdefault("type", sampler)
        super().__init__(**parts)
