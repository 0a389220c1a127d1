"""AODRaw's model as stock mmdet and mmpretrain build it, recorded so that tests need neither.

The record has the names and shapes of its weights, and its boxes for `MOSAIC`. The weights
themselves are made from their names. To record it again, install mmpretrain 1.2.0 and run
this file.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import scipy.ndimage
import torch

RECORD = Path(__file__).with_suffix(".json")
STOCK = "convnext/cascade-mask-rcnn_convnext-t-p4-w7_fpn_4conv1fc-giou_amp-ms-crop-3x_coco.py"
MOSAIC = np.random.RandomState(0).randint(512, 4000, (12, 16)).repeat(8, 0).repeat(8, 1)


def authors_input(mosaic):
    """Bilinear RGGB with reflected edges, and a gamma on unscaled DN."""
    sites = np.tile([[0, 1], [1, 2]], np.array(mosaic.shape) // 2)
    cross, square = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]), np.outer([1, 2, 1], [1, 2, 1])
    planes = [
        scipy.ndimage.convolve(np.where(sites == at, mosaic, 0.0), kernel / 4, mode="mirror")
        for at, kernel in enumerate((square, cross, square))
    ]
    return 255 * (np.stack(planes, axis=-1) / 255) ** (1 / 2.2)


def weights_for(shapes):
    """All differ, so that no two norms or scales could be swapped unseen."""
    state = {}
    for name, shape in shapes.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            values *= (0.1 if "_reg" in name else 10 if "_cls" in name else 2) / np.prod(
                shape[1:]
            ) ** 0.5
        elif shape:
            values = 0.05 * values if name.endswith(("bias", "mean")) else 1 + 0.2 * values
        if name.endswith("fc_cls.bias"):
            values[:2] += 3  # so that people and one other class are found
        state[name] = torch.tensor(values, dtype=torch.float32 if shape else torch.int64)
    return state


def record():
    import mmdet
    from mmdet.registry import MODELS
    from mmdet.structures import DetDataSample
    from mmengine.config import Config
    from mmengine.registry import init_default_scope

    import widerperson.plugin  # noqa: F401  for the ops that mmcv-lite lacks

    init_default_scope("mmdet")
    settings = Config.fromfile(Path(mmdet.__file__).parent / ".mim" / "configs" / STOCK).model
    settings.backbone.init_cfg = None
    settings.roi_head.update(mask_head=None, mask_roi_extractor=None)
    settings.test_cfg.rpn.max_per_img = 20
    for head in settings.roi_head.bbox_head:
        head.num_classes = 62
    model = MODELS.build(settings).eval()
    assert type(model.backbone).__module__.startswith("mmpretrain")
    shapes = {name: list(each.shape) for name, each in model.state_dict().items()}
    model.load_state_dict(weights_for(shapes))
    rgb = torch.from_numpy(authors_input(MOSAIC)).float().permute(2, 0, 1)
    sizes = dict(img_shape=rgb.shape[1:], ori_shape=rgb.shape[1:], scale_factor=(1, 1))
    with torch.no_grad():
        batch = dict(inputs=[rgb.flip(0)], data_samples=[DetDataSample(metainfo=sizes)])
        found = model.test_step(batch)[0].pred_instances
    rows = torch.column_stack([found.bboxes, found.scores, found.labels]).double().round(decimals=5)
    RECORD.write_text(json.dumps(dict(shapes=shapes, found=rows.tolist())) + "\n")


if __name__ == "__main__":
    record()
