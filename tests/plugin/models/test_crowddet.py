import math

import numpy as np
import pytest
import torch
from mmdet.models.roi_heads import MultiInstanceRoIHead
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

from tests.builders import random_boxes
from widerperson import InputError
from widerperson.experiments import load_config
from widerperson.plugin.models.crowddet import emd_loss, two_targets

FIRST, BESIDE, FAR = [0.0, 0, 40, 100], [8.0, 0, 48, 100], [300.0, 0, 340, 100]


def test_a_proposal_gets_the_two_nearest_people_or_as_many_as_there_are():
    nowhere = [99.0, 0, 140, 100]
    proposals, people = torch.tensor([BESIDE, FAR, nowhere]), torch.tensor([FIRST, BESIDE, FAR])
    boxes, present = two_targets(proposals, people, 0.5)
    assert present.tolist() == [[True, True], [True, False], [False, False]]
    assert boxes.tolist() == [[BESIDE, FIRST], [FAR, FAR], [nowhere, nowhere]]
    assert not two_targets(proposals, people[:0], 0.5)[1].any()


def test_the_loss_takes_the_better_pairing_and_no_box_for_an_absent_person():
    logits, present = torch.tensor([[[0.0, 0], [0, 99]]]), torch.tensor([[True, False]])
    offsets = torch.tensor([[[7.0] * 4, [0.5, 0, 0, 0]]])
    wanted = torch.tensor([[[0.0] * 4, [math.nan] * 4]])
    assert emd_loss(logits, offsets, present, wanted) == pytest.approx(math.log(2) + 0.125)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_what_mmdets_own_set_nms_finds(seed):
    init_default_scope("mmdet")
    model = load_config(
        "widerperson/crowddet_r50", {"model.roi_head.bbox_head.fc_out_channels": 16}
    ).model
    torch.manual_seed(seed)
    head = MODELS.build(dict(model.roi_head, test_cfg=model.test_cfg.rcnn))
    features = tuple(torch.randn(1, 256, side, side) for side in (64, 32, 16, 8))
    boxes = torch.tensor(random_boxes(np.random.default_rng(seed), 150, extent=130)).float()
    meta = dict(img_shape=(256, 256), scale_factor=(0.5, 0.5))
    arguments = (features, [meta], [InstanceData(bboxes=boxes)], head.test_cfg, True)
    with torch.no_grad():
        [ours], [theirs] = (
            head.predict_bbox(*arguments),
            MultiInstanceRoIHead.predict_bbox(head, *arguments),
        )
    assert 50 < len(ours) < 300
    order = theirs.scores.argsort(descending=True)
    torch.testing.assert_close(ours.bboxes, theirs.bboxes[order].float())


def test_another_nms_than_its_own_is_refused():
    settings = ConfigDict(nms=dict(type="soft_nms", iou_threshold=0.5))
    init_default_scope("mmdet")
    options = {"model.roi_head.bbox_head.fc_out_channels": 16}
    head = MODELS.build(load_config("widerperson/crowddet_r50", options).model.roi_head)
    with pytest.raises(InputError, match="only set NMS"):
        head.predict_bbox((), [], [], settings)
