"""AODRaw's model from stock mmdet and mmpretrain, with random weights: `FOLDER` gets a checkpoint
as mmdet saves it, and the model's detections for the RGB input in `FOLDER/input.npy`.
"""

import sys
from pathlib import Path

import mmdet
import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.logging import MessageHub
from mmengine.registry import init_default_scope
from mmengine.runner import save_checkpoint

from widerperson.plugin import upstream  # noqa: F401  only for the ops that mmcv-lite lacks

STOCK = "convnext/cascade-mask-rcnn_convnext-t-p4-w7_fpn_4conv1fc-giou_amp-ms-crop-3x_coco.py"

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    init_default_scope("mmdet")
    settings = Config.fromfile(Path(mmdet.__file__).parent / ".mim" / "configs" / STOCK).model
    settings.backbone.init_cfg = None
    settings.roi_head.update(mask_head=None, mask_roi_extractor=None)
    settings.test_cfg.rpn.max_per_img = 20
    for head in settings.roi_head.bbox_head:
        head.num_classes = 62
    torch.manual_seed(0)
    model = MODELS.build(settings).eval()
    assert type(model.backbone).__module__.startswith("mmpretrain")
    with torch.no_grad():
        for name, weights in model.state_dict().items():
            if weights.ndim == 1:  # so that no two norms or scales could be swapped unseen
                weights.uniform_(0.8, 1.2) if weights.mean() > 0.5 else weights.normal_(0, 0.05)
            if "fc_cls" in name:
                weights.mul_(5)
        for head in model.roi_head.bbox_head:
            head.fc_cls.bias[0] += 4
        rgb = torch.from_numpy(np.load(folder / "input.npy")).permute(2, 0, 1)
        shapes = dict(img_shape=rgb.shape[1:], ori_shape=rgb.shape[1:], scale_factor=(1, 1))
        batch = dict(inputs=[rgb.flip(0)], data_samples=[DetDataSample(metainfo=shapes)])
        found = model.test_step(batch)[0].pred_instances
    np.save(folder / "found.npy", torch.column_stack([found.bboxes, found.scores, found.labels]))
    (hub := MessageHub.get_instance("run")).update_scalar("train/loss", 1.0)
    content = dict(meta=dict(epoch=12), state_dict=model.state_dict(), message_hub=hub.state_dict())
    save_checkpoint(content, str(folder / "epoch_12.pth"))
