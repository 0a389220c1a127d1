"""The crowd detector's matching, loss and final boxes, on maps that are set by hand."""

import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

from widerperson import InputError
from widerperson.experiments import load_config
from widerperson.plugin.models import overlaps
from widerperson.plugin.models.crowd_matching import NOBODY, match

SIZE_HW = (320, 448)
CROWD = torch.tensor(
    [(4.0 + 14 * i, 5 + 30 * j, 13 + 14 * i, 27 + 30 * j) for i in range(30) for j in range(10)]
)


def built(**settings):
    init_default_scope("mmdet")
    torch.manual_seed(0)
    model = load_config("custom/crowd_small").model
    sizes = dict(in_channels=16, strides=(8, 16, 32), test_cfg=model.test_cfg)
    return MODELS.build({**model.bbox_head, **sizes, **settings})


@pytest.fixture
def head():
    return built()


def maps(images=1):
    return [torch.randn(images, 16, SIZE_HW[0] // s, SIZE_HW[1] // s) for s in (8, 16, 32)]


def sample(people):
    each = DetDataSample(metainfo=dict(img_shape=SIZE_HW, scale_factor=(2, 2)))
    each.gt_instances = InstanceData(bboxes=torch.as_tensor(people).float().view(-1, 4))
    return each


def selected(head, boxes, scores):
    logits = torch.as_tensor(scores).logit()
    return head.select(logits, torch.as_tensor(boxes).float(), torch.tensor(SIZE_HW[::-1]))


def test_soft_nms_lowers_the_score_of_a_neighbour_whom_nms_removes(head):
    pair, scores = [[0, 0, 30, 100], [10, 0, 40, 100]], [0.9, 0.8]  # their IoU is a half
    assert selected(head, pair, scores)[1].tolist() == pytest.approx([0.9])
    head.test_cfg.nms.type = "soft_nms"
    found, lowered = selected(head, pair, scores)
    assert (found.round().tolist(), lowered.tolist()) == (pair, pytest.approx([0.9, 0.4]))
    assert selected(head, pair, [0.01, 0.01])[0].shape == (0, 4)
    head.test_cfg.max_per_img = 1
    assert len(selected(head, pair, scores)[0]) == 1


def test_each_of_300_people_gets_a_cell_and_all_can_be_found(head):
    logits, boxes, cells = head(maps())
    [rows] = match(logits, boxes, cells, CROWD[None])
    assert set(rows.tolist()) == {NOBODY, *range(300)}
    found, _ = selected(head, CROWD[rows], torch.where(rows == NOBODY, 0.01, 0.9))
    assert sorted(found.round().tolist()) == sorted(CROWD.tolist())


@pytest.mark.parametrize(
    "people",
    [[(100, 100, 140, 200)] * 5, [(97, 97, 99, 103)], [(-300, 50, 6, 400)]],
    ids=["on one spot", "between cells", "nearly out of the image"],
)
def test_awkward_people_get_a_cell_nearby(head, people):
    logits, boxes, cells = head(maps())
    people = torch.tensor(people).float()
    [rows] = match(logits, boxes, cells, people[None])
    assert set(rows.tolist()) == {NOBODY, *range(len(people))}
    taken = cells[rows != NOBODY, :2]
    assert ((taken >= people[0, :2] - 8) & (taken <= people[0, 2:] + 8)).all()


def test_an_image_is_matched_alike_in_any_batch_and_any_blocks(head, monkeypatch):
    logits, boxes, cells = head(maps(3))
    people = [CROWD[:40], CROWD[:0], CROWD[::50]]
    alone = [
        match(logits[[at]], boxes[[at]], cells, overlaps.stacked([own]))
        for at, own in enumerate(people)
    ]
    monkeypatch.setattr(overlaps, "PAIRS_AT_ONCE", 7 * logits.numel())
    assert torch.equal(match(logits, boxes, cells, overlaps.stacked(people)), torch.cat(alone))
    assert (alone[1] == NOBODY).all()


def test_a_loss_reads_no_value_from_the_device(head):
    """The meta device has shapes and no values, so any wait for one raises."""
    samples = [sample(CROWD), sample([])]
    samples[0].ignored_instances = InstanceData(bboxes=CROWD[:2])
    outputs = [each.to("meta") for each in head(maps(2))]
    head.to("meta").forward = lambda _: outputs  # autocast does not know this device
    losses = head.loss(None, [each.to("meta") for each in samples])
    assert losses.keys() == {"loss_cls", "loss_bbox"}


def losses(**settings):
    return built(**settings).loss(maps(2), [sample(CROWD[::40]), sample([])])


def test_mmdets_losses_of_the_same_names_give_the_same_values():
    stock = losses(
        loss_cls=dict(type="QualityFocalLoss"), loss_bbox=dict(type="GIoULoss", loss_weight=4)
    )
    for ours in (losses(), losses(loss_cls=None, loss_bbox=None)):  # as older checkpoints have it
        assert stock["loss_cls"].item() == pytest.approx(ours["loss_cls"].item(), rel=1e-4)
        assert stock["loss_bbox"].item() == pytest.approx(2 * ours["loss_bbox"].item(), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("loss_cls", "VarifocalLoss"), ("loss_bbox", "DIoULoss"), ("loss_bbox", "L1Loss")],
)
def test_a_config_chooses_a_loss(name, kind):
    assert 0 < losses(**{name: dict(type=kind)})[name] != losses()[name]


def test_a_loss_that_cannot_be_weighted_and_an_unknown_setting_are_refused(head):
    head.loss_bbox.forward = lambda boxes, wanted, **_: (boxes - wanted).abs().mean()
    with pytest.raises(InputError, match="a value for each row"):
        head.loss(maps(), [sample([])])
    with pytest.raises(InputError, match="no setting 'stacked_conv'"):
        built(stacked_conv=2)


def test_it_learns_two_people_who_overlap(head):
    features, people = maps(), [(100, 60, 160, 210), (125, 70, 185, 220)]
    optimizer = torch.optim.AdamW(head.parameters(), 0.01)
    for _ in range(120):
        optimizer.zero_grad()
        sum(head.loss(features, [sample(people)]).values()).backward()
        optimizer.step()
    [found] = head.predict(features, [sample([])], rescale=True)
    best = overlaps.ious(torch.tensor(people) / 2, found.bboxes[:2].detach())
    assert best.amax(dim=1).min() > 0.8


@pytest.mark.parametrize(("trained_on", "left"), [((0, 9, 40, 99), 0), ((-20, 9, 40, 99), -30)])
def test_boxes_are_clipped_unless_those_of_training_left_their_image(head, trained_on, left):
    head.loss(maps(), [sample([trained_on])])
    head.loss(maps(), [sample([])])
    head.load_state_dict(head.state_dict())
    found, _ = selected(head, [(-30, 10, 30, 150), (-90, 0, -10, 99)], [0.9, 0.9])
    assert found.round().tolist() == [[left, 10, 30, 150]]
    assert head.state_dict()["whole_boxes"] == bool(left)


def test_a_box_is_the_mean_of_those_that_agree_with_it(head):
    boxes = [(0, 0, 40, 100), (0, 0, 40, 80), (0, 0, 40, 48)]  # IoUs of 1, 0.8 and 0.48
    found, scores = selected(head, boxes, [0.8, 0.4, 0.7])
    bottom = (0.64 * 100 + 0.8 * 0.16 * 80) / (0.64 + 0.8 * 0.16)
    assert found.tolist() == [pytest.approx([0, 0, 40, bottom])]
    assert scores.tolist() == [pytest.approx(0.8)]


def test_large_people_come_from_the_halved_image_and_the_others_from_the_whole(head, monkeypatch):
    whole = [[0, 0, 20, 60], [100, 0, 140, 120]]
    halved = [[15, 0, 25, 20], [100, 0, 120, 55]]
    monkeypatch.setattr(head, "forward", lambda b: (torch.tensor([[2.0, 1]]), b.float(), None))
    head.test_cfg.large_person_px = 64
    whole, halved = torch.tensor([whole]), torch.tensor([halved])
    [found] = head.predict(whole, [sample([])], halved=halved)
    assert found.bboxes.round().tolist() == [[0, 0, 20, 60], [200, 0, 240, 110]]


def test_no_likely_box_gives_no_detection(head):
    found, scores = selected(head, [(0, 0, 40, 100)], [0.01])
    assert (found.shape, scores.shape) == ((0, 4), (0,))


@pytest.mark.parametrize(
    ("backbone", "strides"),
    [
        (dict(type="DilatedResNet", depth=18, out_stages=(2, 3, 4, 5)), [8, 16, 32, 64]),
        (dict(type="DilatedVGG16", stride=16), [16, 32, 64, 128]),
        (dict(type="TimmBackbone", name="mobilenetv3_small_050"), [8, 16, 32, 64]),
        (dict(type="TimmPyramid", name="mobilenetv3_small_050"), [8, 16, 32, 64]),
        (dict(type="ConvNeXtPyramid", depths=(1,) * 4, channels=(8, 8, 16, 32)), [8, 16, 32, 64]),
        (dict(type="ResNet", depth=18), [8, 16, 32, 64]),
    ],
)
def test_the_detector_fits_itself_to_any_backbone(backbone, strides):
    init_default_scope("mmdet")
    model = MODELS.build(dict(load_config("custom/crowd_small").model, backbone=backbone))
    _, _, cells = model(torch.zeros(1, 3, 64, 128))
    assert cells[:, 2].unique().tolist() == strides
    assert cells[:, :2].amax(dim=0).tolist() == [128 - strides[0], 64 - strides[0]]
