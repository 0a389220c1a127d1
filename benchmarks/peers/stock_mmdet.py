"""One of our configs, rebuilt from mmdet's own detector, heads, assigner, dataset and runner.

What defines the network or the work stays: the backbone and the layers on each RoI, the
squeeze-and-excitation block, torchvision's pooling, and how many samples are drawn.
"""

import copy
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from torch import Tensor, nn
from torchvision.ops import SqueezeExcitation, roi_pool

from widerperson.plugin.runner.config import LOADERS, fit_pipelines
from widerperson.plugin.upstream.registries import nested_dicts

_STOCK_TYPES = {
    "ImprovedFasterRCNN": "FasterRCNN",
    "Float32RPNHead": "RPNHead",
    "Float32RetinaHead": "RetinaHead",
    "Float32Linear": "Linear",
    "ChunkedRoIHead": "StandardRoIHead",
    "ScoreFusingRoIHead": "StandardRoIHead",
    "EnhancedRoIPool": "PlainEnhancedRoIPool",
    "CrowdAssigner": "MaxIoUAssigner",
    "LoadUprightImage": "LoadImageFromFile",
    "PedestrianDataset": "CocoDataset",
    "PedestrianOptimWrapper": "OptimWrapper",
    "PedestrianTrainLoop": "IterBasedTrainLoop",
}


@MODELS.register_module()
class PlainEnhancedRoIPool(nn.Module):
    num_inputs = 1

    def __init__(self, channels: int, size: int, stride: int, se_reduction: int) -> None:
        super().__init__()
        self.size, self.stride = size, stride
        self.se = SqueezeExcitation(channels, channels // se_reduction)

    def forward(self, features: tuple[Tensor], rois: Tensor) -> Tensor:
        with torch.autocast(rois.device.type, enabled=False):  # as torchvision does on a GPU
            pooled = roi_pool(features[0].float(), rois.float(), self.size, 1 / self.stride)
        return self.se(pooled.to(features[0].dtype))


def stock_config(ours: Config, mixed: bool) -> Config:
    cfg = copy.deepcopy(ours)
    fit_pipelines(cfg)
    model = cfg.model
    if model.pop("dynamic_sampling", None) is not None:
        stride = model.roi_head.bbox_roi_extractor.stride = model.backbone.stride
        model.rpn_head.anchor_generator.strides = [stride]
        del model.roi_head.rois_at_once
        for stage in ("rpn", "rcnn"):
            model.train_cfg[stage].sampler.type = "DynamicSampler"
    for part in nested_dicts([model, cfg.train_cfg, cfg.optim_wrapper, *map(cfg.get, LOADERS)]):
        if part.get("type") == "CrowdAssigner":
            part.update(match_low_quality=part.pop("match_every_target"), ignore_iof_thr=0.5)
        if part.get("type") == "PedestrianDataset":
            _stock_dataset(part, cfg.data_root)
        if part.get("type") in _STOCK_TYPES:
            part["type"] = _STOCK_TYPES[part["type"]]
    if cfg.train_cfg:
        cfg.train_cfg.pop("images_per_pass", None)
    if mixed and torch.cuda.is_available():  # mmengine has it for no CPU
        cfg.optim_wrapper.type = "AmpOptimWrapper"
        cfg.test_cfg.fp16 = True
    cfg.default_hooks = {name: cfg.default_hooks[name] for name in ("logger", "checkpoint")}
    return cfg


def _stock_dataset(dataset: dict[str, Any], root: str) -> None:
    for key in ("ignore_regions", "also_train_on", "fraction"):
        dataset.pop(key, None)
    dataset.update(
        data_root=root, ann_file=f"{dataset.pop('split')}.json", data_prefix=dict(img="")
    )
    dataset.update(metainfo=dict(classes=("person",)))
    dataset["pipeline"] = [
        dict(type="FilterAnnotations", min_gt_bbox_wh=(1, step["min_height_px"]), keep_empty=False)
        if step["type"] == "IgnoreTinyPeople"
        else step
        for step in dataset["pipeline"]
    ]
