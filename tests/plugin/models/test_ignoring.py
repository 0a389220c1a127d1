"""Ignore regions in every kind of detector, from an annotation file to the gradient of the loss."""

import copy
import shutil
from collections import defaultdict

import pytest
import torch
from mmdet.models import FCOSHead
from mmdet.models.task_modules import MaxIoUAssigner
from mmdet.registry import DATASETS, MODELS
from mmengine.dataset import pseudo_collate
from mmengine.registry import init_default_scope

from tests.builders import box, coco, release, write
from widerperson import InputError
from widerperson.experiments import Detector, load_config, train
from widerperson.plugin.models.crowd_detector import CrowdDetector
from widerperson.plugin.models.ignoring import honour_ignore_regions
from widerperson.plugin.models.ignoring.check import require_ignoring, unresponsive_terms
from widerperson.plugin.runner.precision import accelerate

SIZE = (288, 256)
REGION = (96, 0, 288, 256)
PEOPLE = [(20, 40, 61, 140), (170, 80, 211, 180)]  # the second stands in the region
STEPS = ("LoadUprightImage", "LoadAnnotations", "PackDetInputs")

SHIPPED = ["crowd_r50", "rtmdet_s", "yolox_s", "gfl_r50", "ddq_detr_r50"]
MMDETS = dict(
    atss="atss/atss_r18_fpn_8xb8-amp-lsj-200e_coco.py",
    fcos="fcos/fcos_r18_fpn_gn-head-center-normbbox-centeronreg-giou_8xb8-amp-lsj-200e_coco.py",
    retinanet="retinanet/retinanet_r18_fpn_1x_coco.py",
    faster_rcnn="faster_rcnn/faster-rcnn_r18_fpn_8xb8-amp-lsj-200e_coco.py",
    cascade="cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py",
    detr="detr/detr_r18_8xb2-500e_coco.py",
    centernet="centernet/centernet_r18_8xb16-crop512-140e_coco.py",
)


def build(name, folder):
    """With random weights, and slimmer where that changes nothing about its loss."""
    if name in MMDETS:
        file = write(folder / "mine.py", f'_base_ = "mmdet::{MMDETS[name]}"')
        settings = load_config(file, data_root=folder).model
        settings.backbone.init_cfg = settings.data_preprocessor.batch_augments = None
    else:
        settings = load_config(f"widerperson/{name}", {"model.init_cfg": None}).model
        if settings.backbone.type == "DilatedResNet":
            settings.backbone.depth, settings.neck.in_channels = 18, [128, 256, 512]
    if "encoder" in settings:
        settings.num_queries, settings.encoder.num_layers, settings.decoder.num_layers = 60, 1, 2
    if "roi_head" in settings:
        settings.train_cfg.rpn_proposal.max_per_img = 50
    init_default_scope("mmdet")
    torch.manual_seed(0)
    model = MODELS.build(settings)
    model.init_weights()
    honour_ignore_regions(model)
    return model.train()


def dataset(folder, people=PEOPLE, region=REGION):
    rows = {"1": [(5, *region), *((1, *each) for each in people)], "2": [(1, *PEOPLE[0])], "3": []}
    settings = dict(data_root=release(folder, rows, "train", SIZE), split="train")
    pipeline = [dict(type=step) for step in STEPS]
    init_default_scope("mmdet")
    return DATASETS.build(dict(type="PedestrianDataset", pipeline=pipeline, **settings))


def loss_of(model, *examples):
    batch = model.data_preprocessor(pseudo_collate(examples))
    return model.parse_losses(model(**batch, mode="loss"))[0]


def covered(boxes, region):
    region = torch.tensor(region).float()
    low, high = torch.maximum(boxes[:, :2], region[:2]), torch.minimum(boxes[:, 2:], region[2:])
    return (high - low).clamp(min=0).prod(dim=1) / (boxes[:, 2:] - boxes[:, :2]).prod(dim=1)


def pushes_and_boxes(model, example):
    """For each cell of a one-stage head: how hard the loss lowers its score, and its box.

    The example is the second of its batch. The boxes are decoded by the head's own inference.
    """
    head, outputs = model.bbox_head, []
    with head.register_forward_hook(lambda *call: outputs.extend(call[2])):
        other = copy.deepcopy(example)
        other["data_samples"].ignored_instances = other["data_samples"].ignored_instances[:0]
        loss = loss_of(model, other, example)
    if isinstance(outputs[0], torch.Tensor):  # the crowd detector's are flat, and decoded
        return torch.autograd.grad(loss, outputs[0])[0][1], outputs[1][1].detach()
    is_yolox = hasattr(head, "loss_obj")
    maps = torch.autograd.grad(loss, outputs[2] if is_yolox else outputs[0])
    pushes = torch.cat([each[1].flatten() for each in maps])

    ranks = torch.linspace(3, -3, len(pushes)).split([each[1].numel() for each in maps])
    scores = [own.view_as(each[1:]) for own, each in zip(ranks, maps, strict=True)]
    reaches = [each[1:].detach() for each in outputs[1]]
    if isinstance(head, FCOSHead):  # which multiplies them by the stride only in inference
        reaches = [own * stride for own, stride in zip(reaches, head.strides, strict=True)]
    factors = [[torch.zeros_like(each) for each in scores]] if len(outputs) > 2 else []
    meta, settings = dict(img_shape=None), copy.deepcopy(head.test_cfg)
    settings.update(score_thr=0, nms_pre=len(pushes), min_bbox_size=-1)
    [found] = head.predict_by_feat(
        scores, reaches, *factors, batch_img_metas=[meta], cfg=settings, with_nms=False
    )
    return pushes, found.bboxes


@pytest.mark.parametrize("people", [PEOPLE, []], ids=["people", "nobody"])
@pytest.mark.parametrize("name", [*SHIPPED[:4], "atss", "fcos"])
def test_the_cells_left_out_are_the_negatives_whose_box_is_in_the_region(name, people, tmp_path):
    model, example = build(name, tmp_path), dataset(tmp_path, people)[0]
    if name in ("rtmdet_s", "fcos"):  # their boxes start with no area
        for conv in getattr(model.bbox_head, "rtm_reg", None) or [model.bbox_head.conv_reg]:
            torch.nn.init.constant_(conv.bias, 2)
    pushes, boxes = pushes_and_boxes(model, example)
    example["data_samples"].ignored_instances = example["data_samples"].ignored_instances[:0]
    plain, _ = pushes_and_boxes(model, example)
    example["data_samples"].gt_instances = example["data_samples"].gt_instances[:0]
    as_background, _ = pushes_and_boxes(model, example)

    # A negative is pushed as it would be in an empty image, but for the number of positives.
    ratio = plain / as_background
    is_positive, share = ~ratio.isclose(ratio.median(), rtol=1e-3), covered(boxes, REGION)
    is_covered, is_clear = share > 0.501, share < 0.499
    assert (is_covered & is_positive).any() == bool(people)
    assert (is_covered & ~is_positive).sum() > 100
    assert not pushes[is_covered & ~is_positive].any()
    assert torch.allclose(pushes[is_clear | is_positive], plain[is_clear | is_positive], atol=1e-9)


@pytest.mark.parametrize("people", [PEOPLE, []], ids=["people", "nobody"])
def test_no_negative_query_of_ddq_lies_in_the_region(people, tmp_path):
    """In any decoder layer, the encoder, the dense queries or the denoising ones."""
    model, seen = build("ddq_detr_r50", tmp_path), defaultdict(list)
    head, everything = model.bbox_head, (-999, -999, 999, 999)

    def record(loss, arguments, _):
        logits, labels, weights = arguments[:3]
        labels = labels[0] if isinstance(labels, tuple) else labels
        is_used = (weights > 0) & (logits[:, 0] > -50)
        seen["negatives"].append(int((is_used & (labels == 1)).sum()))
        seen["positives"].append(int((is_used & (labels == 0)).sum()))

    for loss in (head.loss_cls, head.aux_loss_for_dense.loss_cls):
        loss.register_forward_hook(record)
    counts = []
    for region in ((0, 0, 1, 1), REGION, everything):
        seen.clear()
        torch.manual_seed(0)
        loss_of(model, dataset(tmp_path, people, region)[0])
        counts.append((sum(seen["negatives"]), seen["positives"]))
    (all_negatives, positives), (some, same), (none, still_same) = counts
    assert all_negatives > some > none == 0
    assert positives == same == still_same
    assert all(positives) == bool(people)


@pytest.mark.parametrize("name", SHIPPED)
def test_an_image_with_nobody_trains_in_mixed_precision_and_scores_stay_float32(name, tmp_path):
    model, data = build(name, tmp_path), dataset(tmp_path)
    accelerate(model, "mixed")
    dtypes = []
    conv = next(each for each in model.backbone.modules() if isinstance(each, torch.nn.Conv2d))
    conv.register_forward_hook(lambda *call: dtypes.append(call[2].dtype))
    nobody, people = data[2], data[0]
    for example in (nobody, people):  # an emulated bfloat16 is slow
        example["inputs"] = example["inputs"][:, :96, :64]
        example["data_samples"].set_metainfo(dict(img_shape=(96, 64), scale_factor=(1, 1)))
    assert loss_of(model, people).isfinite()
    loss = loss_of(model, nobody)
    loss.backward()
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    assert loss > 0
    assert all(each.isfinite().all() for each in gradients)
    assert any(each.any() for each in gradients)

    model.bbox_head.test_cfg["score_thr"] = 0
    with torch.no_grad():
        found = model.eval().test_step(pseudo_collate([people]))[0].pred_instances
    assert set(dtypes) == {torch.bfloat16}
    assert found.scores.dtype == found.bboxes.dtype == torch.float32
    assert (found.scores != found.scores.bfloat16()).any()


@pytest.mark.parametrize("name", ["retinanet", "faster_rcnn", "detr"])
def test_mmdets_own_detectors_pass_the_check(name, tmp_path):
    assert unresponsive_terms(build(name, tmp_path), dataset(tmp_path)[0]) == []


def test_the_check_leaves_the_model_and_the_generators_as_they_were(tmp_path):
    model, data = build("yolox_s", tmp_path), dataset(tmp_path)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    require_ignoring(model, data)
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    assert torch.equal(state, torch.get_rng_state())


def test_a_stage_that_learns_regions_is_named_although_the_other_does_not(tmp_path):
    model = build("faster_rcnn", tmp_path)
    model.roi_head.bbox_assigner.__class__ = MaxIoUAssigner
    assert unresponsive_terms(model, dataset(tmp_path)[0]) == ["loss_cls"]


@pytest.mark.parametrize("name", ["faster_rcnn", "cascade"])
def test_a_pass_that_is_wholly_ignored_gives_every_weight_a_gradient(name, tmp_path):
    """Or DDP would refuse the next step."""
    model = build(name, tmp_path)
    loss_of(model, dataset(tmp_path, [], (-999, -999, 999, 999))[0]).backward()
    assert [n for n, w in model.named_parameters() if w.requires_grad and w.grad is None] == []


@pytest.mark.parametrize("name", ["faster_rcnn", "demo/frcnn_r18_scratch"])
def test_any_roi_head_gives_float32_scores_even_under_a_callers_autocast(name, tmp_path):
    if name in MMDETS:
        model = build(name, tmp_path)
    else:  # our RPN with mmdet's own layers after it
        settings = load_config(name).model
        for key in ("cls_predictor_cfg", "reg_predictor_cfg"):
            del settings.roi_head.bbox_head[key]
        init_default_scope("mmdet")
        model = MODELS.build(settings)
    accelerate(model, "mixed")
    logits, example = [], dataset(tmp_path)[0]
    model.roi_head.bbox_head.fc_cls.register_forward_hook(lambda *call: logits.append(call[2]))
    example["inputs"] = example["inputs"][:, :96, :64]
    example["data_samples"].set_metainfo(dict(img_shape=(96, 64), scale_factor=(1, 1)))
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        found = model.eval().test_step(pseudo_collate([example]))[0].pred_instances
    assert logits[0].dtype == found.scores.dtype == found.bboxes.dtype == torch.float32
    assert (logits[0] != logits[0].bfloat16()).any()


def test_a_head_that_mmdet_gives_no_regions_is_refused(tmp_path):
    with pytest.raises(InputError, match="ignore regions as background"):
        require_ignoring(build("centernet", tmp_path), dataset(tmp_path))


@MODELS.register_module()
class OwnDetector(CrowdDetector):
    def __init__(self, drops_regions, **parts):
        super().__init__(**parts)
        self.drops_regions = drops_regions

    def loss(self, images, samples):
        for sample in samples if self.drops_regions else ():
            del sample.ignored_instances
        decay = self.bbox_head.crowd_cls.weight.square().sum()
        return super().loss(images, samples) | dict(loss_decay=decay)


class TestOwnModel:
    @pytest.fixture
    def run(self, tmp_path):
        dataset(tmp_path)
        options = {"model.type": "OwnDetector", "model.init_cfg": None, "train_cfg.max_iters": 1}
        options |= {"model.backbone.depth": 18}
        options["train_dataloader.dataset.pipeline"] = [dict(type=step) for step in STEPS]
        place = dict(data_root=tmp_path, work_dir=tmp_path / "run")
        return lambda **more: train("custom/crowd_small", options=options | more, **place)

    def test_it_trains_if_its_loss_responds_whatever_else_is_in_it(self, run):
        assert (run(**{"model.drops_regions": False}).folder / "final.pth").is_file()

    def test_it_is_refused_before_the_first_step_with_a_way_out(self, run, tmp_path):
        with pytest.raises(InputError, match="ignore_regions=False"):
            run(**{"model.drops_regions": True})
        assert not list((tmp_path / "run").glob("*.pth"))
        way_out = {"model.drops_regions": True, "train_dataloader.dataset.ignore_regions": False}
        assert (run(**way_out).folder / "final.pth").is_file()


@pytest.mark.parametrize(("to", "is_whole"), [("coco", True), ("crowdhuman", False)])
def test_whole_boxes_are_learnt_unless_the_protocol_clips_them(to, is_whole, crowdhuman, tmp_path):
    root = shutil.copytree(crowdhuman, tmp_path / "data")
    if to == "coco":
        coco(root / "train.json", [box(-9, 20, 50, 150)], size_wh=(200, 160))
        (root / "annotation_train.odgt").unlink()
    options = dict.fromkeys(("model.init_cfg", "val_dataloader", "val_cfg", "val_evaluator"))
    options |= {"model.backbone.depth": 18, "train_dataloader.dataset.pipeline.3.size": (64, 64)}
    options["train_cfg.max_iters"] = 6
    run = train("custom/crowd_small", options=options, data_root=root, work_dir=tmp_path / "run")
    assert Detector(run.folder / "final.pth").model.network.bbox_head.whole_boxes == is_whole
