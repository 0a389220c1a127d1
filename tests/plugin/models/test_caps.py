from types import SimpleNamespace

import pytest
import torch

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
