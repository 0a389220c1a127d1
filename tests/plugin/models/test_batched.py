"""The heads that take a whole batch at once give what mmdet's own code gives image by image."""

import copy

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torchvision.ops import nms

from tests.builders import random_boxes
from widerperson.experiments import load_config
from widerperson.plugin.models import anchor_heads, roi_heads, selection
from widerperson.plugin.models.sampler import sample

SIZES_HW = [(320, 448), (256, 352), (320, 448)]
SMALL = {"model.backbone.depth": 18, "model.neck.in_channels": [128, 256, 512]}
NARROW = {"model.neck.out_channels": 16, "model.bbox_head.in_channels": 16}
MODELS_AND_CHANGES = {
    "demo/frcnn_r18_scratch": {},
    "custom/frcnn_r18_small": {"model.dynamic_sampling": False},
    "widerperson/retinanet_r50": SMALL | NARROW | {"model.bbox_head.feat_channels": 16},
}


def build(name):
    """Its samplers take every candidate, so that nothing is left to chance."""
    init_default_scope("mmdet")
    settings = load_config(name, MODELS_AND_CHANGES[name] | {"model.init_cfg": None}).model
    for stage in {"rpn", "rcnn"} & set(settings.train_cfg):
        settings.train_cfg[stage].sampler.num = 10**6
    settings.test_cfg.update({"score_thr": 0.3} if "retina" in name else {})
    torch.manual_seed(0)
    return MODELS.build(settings)


def batch(crowds, seed):
    rng, samples = np.random.default_rng(seed), []
    for count, size in zip(crowds, SIZES_HW, strict=False):
        samples.append(DetDataSample(metainfo=dict(img_shape=size, pad_shape=size)))
        samples[-1].set_metainfo(dict(scale_factor=(0.5, 0.5)))
        for field, own in (("gt_instances", count), ("ignored_instances", seed)):
            boxes = torch.tensor(random_boxes(rng, own, extent=size[0] - 120)).float()
            setattr(samples[-1], field, InstanceData(bboxes=boxes, labels=torch.zeros(own).long()))
    return torch.tensor(rng.normal(size=(len(crowds), 3, *SIZES_HW[0]))).float(), samples


def as_mmdet_does(monkeypatch):
    for head in (anchor_heads._BatchedHead, roi_heads.ChunkedRoIHead):
        monkeypatch.setattr(head, "_is_plain", False)


@pytest.mark.parametrize("name", MODELS_AND_CHANGES)
@pytest.mark.parametrize(("crowds", "seed"), [((30, 4, 0), 2), ((0, 0), 0), ((660, 1), 1)])
def test_losses_and_gradients_are_the_same(name, crowds, seed, monkeypatch):
    model, (images, samples) = build(name), batch(crowds, seed)
    features = tuple(each.detach().requires_grad_() for each in model.extract_feat(images))
    monkeypatch.setattr(model, "extract_feat", lambda _: features)

    def losses_and_gradients():
        total, terms = model.parse_losses(model.loss(images, copy.deepcopy(samples)))
        return terms, torch.autograd.grad(total, features)

    ours = losses_and_gradients()
    as_mmdet_does(monkeypatch)
    torch.testing.assert_close(ours, losses_and_gradients(), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", MODELS_AND_CHANGES)
@torch.no_grad()
def test_detections_are_the_same(name, monkeypatch):
    model, (images, samples) = build(name).eval(), batch((0, 0), 0)
    for path, weights in model.named_parameters():  # so that scores are far from tied
        if path.endswith(("_cls.weight", "_cls.bias")):
            torch.nn.init.normal_(weights, std=0.1)
    ours = [each.pred_instances for each in model.predict(images, copy.deepcopy(samples))]
    as_mmdet_does(monkeypatch)
    for own, theirs in zip(ours, model.predict(images, samples), strict=True):
        assert len(own) == len(theirs.pred_instances) > 20
        torch.testing.assert_close(own.scores, theirs.pred_instances.scores)
        assert torch.cdist(own.bboxes, theirs.pred_instances.bboxes, p=1).amin(dim=1).max() < 0.01


@pytest.mark.parametrize(
    ("part", "method"),
    [
        ("rpn_head", "loss_by_feat_single"),
        ("roi_head", "bbox_loss"),
        ("roi_head.bbox_head", "loss"),
    ],
)
def test_a_users_own_method_is_not_passed_by(part, method):
    model, calls = build("demo/frcnn_r18_scratch"), []
    stock = type(head := model.get_submodule(part))
    own = lambda *args, **kwargs: calls.append(1) or getattr(stock, method)(*args, **kwargs)  # noqa: E731
    head.__class__ = type("Own", (stock,), {method: own})
    model.loss(*batch((3,), 0))
    assert calls


@pytest.mark.parametrize(
    ("is_dynamic", "wanted"), [(True, [(10, 118), (100, 300)]), (False, [(10, 118), (32, 96)])]
)
def test_the_sampler_draws_its_quota_evenly(is_dynamic, wanted):
    torch.manual_seed(0)
    is_positive = torch.arange(1000) < torch.tensor([[10], [100]])
    is_negative = ~is_positive & (torch.arange(1000) < 900)
    draws = [sample(is_positive, is_negative, 128, 0.25, is_dynamic) for _ in range(200)]
    assert [tuple(row) for row in torch.stack(draws[0]).sum(dim=2).T.tolist()] == wanted
    shares = torch.stack([negatives for _, negatives in draws]).float().mean(dim=0)[0]
    assert not shares[~is_negative[0]].any()
    assert (shares[is_negative[0]] - 118 / 890).abs().max() < 0.1


@pytest.mark.parametrize("count", [5, 40, 900])
def test_nms_that_stops_early_keeps_the_same_boxes(count):
    boxes = torch.tensor(random_boxes(np.random.default_rng(0), 3000, extent=60)).float()
    scores = torch.linspace(1, 0, 3000)
    assert selection.suppressed(boxes, scores, 0.5, count).equal(nms(boxes, scores, 0.5)[:count])
