import math

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.registry import init_default_scope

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


def test_two_people_of_one_proposal_both_survive_nms():
    init_default_scope("mmdet")
    model = load_config("widerperson/crowddet_r50").model
    head = MODELS.build(model.roi_head.bbox_head)
    offsets = head.bbox_coder.encode(torch.tensor([FIRST] * 2), torch.tensor([FIRST, BESIDE]))
    [found] = head.predict_by_feat(
        [torch.tensor([[0, *FIRST]])],
        [torch.tensor([[0.0, 9, 0, 8]])],
        [offsets.view(1, 8)],
        [dict(img_shape=(200, 200))],
        model.test_cfg.rcnn,
    )
    assert found.bboxes.round().tolist() == [FIRST, BESIDE]
