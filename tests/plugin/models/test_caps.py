from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.registry import init_default_scope

from widerperson.experiments import Detector, load_config
from widerperson.plugin.models.caps import CapWatch


@pytest.mark.parametrize(
    ("proposals", "detections", "caps"),
    [
        ([0.9] * 4 + [0.01] * 4, [0.9, 0.1], []),
        ([0.9] * 8, [0.9], ["8 proposals (model.test_cfg.rpn.max_per_img)"]),
        ([0.9] * 4 + [0.4] * 4, [0.9, 0.9], ["8 proposals (model.test_cfg.rpn.max_per_img)"]),
        ([0.9] * 5, [0.9], ["candidates for proposals (model.test_cfg.rpn.nms_pre)"]),
        ([0.1] * 8, [0.1] * 3, ["3 (model.test_cfg.rcnn.max_per_img)"]),
        ([], [], []),
    ],
)
def test_a_cap_is_reached_when_it_can_cost_people(proposals, detections, caps):
    rpn = SimpleNamespace(predict=lambda: [SimpleNamespace(scores=torch.tensor(proposals))])
    settings = dict(test_cfg=dict(rpn=dict(max_per_img=8), rcnn=dict(max_per_img=3)))
    watch = CapWatch(SimpleNamespace(rpn_head=rpn), settings)
    rpn.predict()
    found = SimpleNamespace(pred_instances=SimpleNamespace(scores=torch.tensor(detections)))
    assert watch.reached([found]) == [caps]


@pytest.mark.parametrize("name", ["widerperson/crowd_r50", "widerperson/retinanet_r50"])
@pytest.mark.parametrize(("nms_pre", "is_cut"), [(5, True), (10_000, False)])
def test_candidates_that_nms_pre_cuts_are_counted_and_named(
    name, nms_pre, is_cut, tmp_path, caplog
):
    options = {"model.backbone.depth": 18, "model.neck.in_channels": [128, 256, 512]}
    options |= {"model.test_cfg.nms_pre": nms_pre, "model.test_cfg.score_thr": 0, "input_size": 64}
    config = load_config(name, options)
    init_default_scope("mmdet")
    torch.save(MODELS.build(config.model).state_dict(), tmp_path / "random.pth")
    Detector(tmp_path / "random.pth", config=config)(np.zeros((64, 64, 3), np.uint8))
    assert ("1 image reached the cap of 5 candidates (model.test" in caplog.text) == is_cut
    assert ("candidates" in caplog.text) == is_cut
