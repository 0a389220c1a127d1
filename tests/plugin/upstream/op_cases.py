"""Calls of mmcv's ops on fixed inputs.

Run as a script where mmcv is compiled, it records their results in compiled_mmcv.npz:

    python -m tests.plugin.upstream.op_cases
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from tests.builders import random_boxes
from widerperson.plugin.upstream import ops

RECORD = Path(__file__).with_name("compiled_mmcv.npz")


def _detections():
    rng = np.random.default_rng(0)
    boxes = np.vstack([random_boxes(rng, 198, 100).round(), [[300, 0, 304, 4], [300, 0, 304, 2]]])
    return torch.tensor(boxes).float(), torch.tensor(rng.random(200)).float()  # last IoU: 0.5


def _suppress(name, **settings):
    import mmcv.ops

    dets, rows = getattr(mmcv.ops, name)(*_detections(), 0.5, **settings)
    return torch.cat([dets[:, 4], rows])


def _batched(**settings):
    import mmcv.ops

    return mmcv.ops.batched_nms(*_detections(), torch.arange(200) % 3, settings)[1]


def _roi_align(**settings):
    import mmcv.ops

    rng = np.random.default_rng(1)
    features = torch.tensor(rng.normal(size=(2, 2, 12, 14))).float().requires_grad_()
    rois = np.column_stack([np.arange(12) % 2, random_boxes(rng, 12, 100) - 10])
    pooled = mmcv.ops.RoIAlign((3, 2), 1 / 8, **settings)(features, torch.tensor(rois).float())
    pooled.square().sum().backward()
    return torch.cat([pooled.detach().flatten(), features.grad.flatten()])


CASES = {
    "nms": partial(_suppress, "nms"),
    "nms_offset": partial(_suppress, "nms", offset=1),
    "nms_filtered": partial(_suppress, "nms", score_threshold=0.3, max_num=20),
    "soft_linear": partial(_suppress, "soft_nms", method="linear", min_score=0.05),
    "soft_gaussian": partial(_suppress, "soft_nms", method="gaussian", offset=1),
    "soft_naive": partial(_suppress, "soft_nms", method="naive"),
    "batched_nms": partial(_batched, type="nms", iou_threshold=0.7, split_thr=100),
    "batched_soft": partial(_batched, type="soft_nms", iou_threshold=0.5),
    "roi_align": _roi_align,
    "roi_align_legacy": partial(_roi_align, aligned=False, sampling_ratio=2),
}

if __name__ == "__main__":
    assert ops.is_compiled()
    np.savez_compressed(RECORD, **{name: case().numpy() for name, case in CASES.items()})
