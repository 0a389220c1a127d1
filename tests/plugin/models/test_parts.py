import pytest
import torch
import torchvision
from mmdet.models.task_modules import AssignResult
from mmdet.registry import MODELS
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torch import nn

from tests.builders import TINY
from widerperson import InputError, SetupError
from widerperson.experiments import load_config
from widerperson.plugin.models import imagenet
from widerperson.plugin.models.backbones import (
    DilatedResNet,
    DilatedVGG16,
    ResNetRoILayers,
    VGG16RoILayers,
)
from widerperson.plugin.models.imagenet import CocoInit, ImageNetInit
from widerperson.plugin.models.roi import EnhancedRoIPool
from widerperson.plugin.models.sampler import DynamicSampler
from widerperson.plugin.runner.precision import autocast_dtype


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    init_default_scope("mmdet")


@pytest.mark.parametrize("depth", [18, 50])
def test_every_second_cell_at_stride_8_is_the_stride_16_resnet(depth):
    coarse, fine = DilatedResNet(depth, stride=16), DilatedResNet(depth, stride=8)
    for module in coarse.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.3, 0.6)
    fine.load_state_dict(coarse.state_dict())
    images = torch.randn(1, 3, 96, 64)
    assert fine(images)[0].shape[2:] == (12, 8)
    torch.testing.assert_close(fine(images)[0][..., ::2, ::2], coarse(images)[0])


def test_vgg_at_stride_8_dilates_conv5_and_freezes_conv1_and_conv2():
    vgg = DilatedVGG16(stride=8)
    convs = [module for module in vgg.modules() if isinstance(module, nn.Conv2d)]
    assert [conv.dilation[0] for conv in convs] == [1] * 10 + [2] * 3
    assert [conv.weight.requires_grad for conv in convs] == [False] * 4 + [True] * 9
    assert vgg(torch.zeros(1, 3, 64, 32))[0].shape == (1, 512, 8, 4)


def test_batch_norm_stays_frozen_in_training():
    parts = nn.ModuleList([DilatedResNet(18), ResNetRoILayers(18)]).train()
    norms = [module for module in parts.modules() if isinstance(module, nn.BatchNorm2d)]
    assert len(norms) == 20
    assert not any(norm.training or norm.weight.requires_grad for norm in norms)


@pytest.mark.parametrize(("last", "learning"), [(2, {"layer2", "layer3", "layer4"}), (5, set())])
def test_a_resnet_is_frozen_up_to_the_stage_that_is_named(last, learning):
    named = DilatedResNet(18, out_stages=(5,), frozen_to=last).named_parameters()
    assert {name.split(".")[0] for name, each in named if each.requires_grad} == learning


def test_se_scales_each_channel_of_each_roi():
    features, rois = (torch.rand(1, 32, 8, 8) + 1,), torch.tensor([[0.0, 0, 0, 31, 63]])
    enhanced, plain = (EnhancedRoIPool(32, 2, 8, reduction) for reduction in (16, None))
    gates = (enhanced(features, rois) / plain(features, rois)).flatten(2)
    assert enhanced.se.fc1.out_channels == 2
    torch.testing.assert_close(gates, gates[..., :1].expand_as(gates))
    assert ((gates > 0) & (gates < 1)).all()


def test_chunks_change_neither_outputs_nor_gradients():
    head = MODELS.build(load_config(TINY).model).roi_head
    features = torch.randn(1, 128, 12, 12, requires_grad=True)
    rois = torch.tensor([[0.0, x, x, x + 20, x + 50] for x in range(10)])
    outcomes = []
    for head.rois_at_once in (10, 3):
        scores = head._bbox_forward((features,), rois)["cls_score"]
        inputs = [features, *head.shared_head.parameters()]
        outcomes.append([scores, *torch.autograd.grad(scores.square().sum(), inputs)])
    torch.testing.assert_close(*outcomes)


def test_a_fused_score_is_the_geometric_mean_of_both_stages():
    head = MODELS.build(load_config("custom/frcnn_r18_small").model).roi_head
    nn.init.zeros_(head.bbox_head.fc_cls.weight)
    head.bbox_head.fc_cls.bias.data = torch.tensor([4.0, 1.0]).log()  # a score of 0.8
    one = InstanceData(bboxes=torch.tensor([[0.0, 0, 20, 50]]), scores=torch.tensor([0.8]))
    weak = InstanceData(bboxes=one.bboxes, scores=torch.tensor([0.2]))
    features, meta = (torch.randn(3, 256, 8, 8),), dict(img_shape=(64, 64))
    found = head.predict_bbox(features, [meta] * 3, [one, one[:0], weak], head.test_cfg)
    assert [each.scores.tolist() for each in found] == [
        [pytest.approx(0.8)],
        [],
        [pytest.approx(0.4)],
    ]


@pytest.mark.parametrize(
    ("available", "drawn"),
    [((10, 999), (10, 118)), ((32, 999), (32, 96)), ((300, 999), (300, 900)), ((300, 7), (300, 7))],
)
def test_dynamic_sampling_keeps_all_positives_and_the_ratio(available, drawn):
    codes = torch.tensor([1] * available[0] + [0] * available[1] + [-1] * 5)
    result = DynamicSampler(128, 0.25, add_gt_as_proposals=False).sample(
        AssignResult(1, codes, None, torch.zeros_like(codes)),
        InstanceData(priors=torch.ones(len(codes), 4)),
        InstanceData(bboxes=torch.ones(1, 4), labels=torch.zeros(1).long()),
    )
    assert (len(result.pos_inds), len(result.neg_inds)) == drawn


def test_stride_and_sampling_are_each_one_setting():
    changes = {"model.backbone.stride": 16, "model.dynamic_sampling": False}
    for options, stride, sampler in (({}, 8, "DynamicSampler"), (changes, 16, "RandomSampler")):
        model = MODELS.build(load_config("custom/frcnn_r18_small", options).model)
        assert model.backbone(torch.zeros(1, 3, 64, 64))[0].shape[-1] == 64 // stride
        assert model.rpn_head.prior_generator.strides == [(stride, stride)]
        assert model.roi_head.bbox_roi_extractor.stride == stride
        samplers = (model.rpn_head.sampler, model.roi_head.bbox_sampler)
        assert {type(each).__name__ for each in samplers} == {sampler}


@pytest.mark.parametrize(
    ("precision", "device", "capability", "dtype"),
    [
        ("auto", "cpu", None, None),
        ("auto", "cuda", (9, 0), torch.bfloat16),
        ("auto", "cuda", (7, 5), torch.float16),
        ("full", "cuda", (9, 0), None),
    ],
)
def test_a_gpu_defaults_to_mixed_precision(precision, device, capability, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert autocast_dtype(precision, torch.device(device)) == dtype


class TestImageNet:
    @pytest.fixture
    def weights(self):
        return torchvision.models.resnet18().state_dict()

    def test_one_file_fills_the_backbone_and_the_roi_layers(self, weights, tmp_path):
        torch.save(weights, tmp_path / "resnet.pth")
        parts = nn.ModuleList([DilatedResNet(18, stride=8), ResNetRoILayers(18)])
        ImageNetInit(tmp_path / "resnet.pth")(parts)
        loaded = parts[0].state_dict() | parts[1].state_dict()
        assert weights.keys() - loaded.keys() == {"fc.weight", "fc.bias"}
        assert all(torch.equal(value, weights[name]) for name, value in loaded.items())

    def test_a_missing_key_is_an_error(self, weights, tmp_path):
        del weights["layer3.1.conv2.weight"]
        torch.save(weights, tmp_path / "resnet.pth")
        with pytest.raises(InputError, match=r"resnet.pth.* lacks .*layer3.1.conv2.weight"):
            ImageNetInit(tmp_path / "resnet.pth")(DilatedResNet(18))

    def test_a_model_that_takes_none_is_an_error(self):
        with pytest.raises(InputError, match="No part"):
            ImageNetInit("timm/resnet18.tv_in1k")(nn.Linear(1, 1))

    def test_a_failed_download_says_how_to_use_a_file(self, monkeypatch):
        def offline(*_):
            raise ConnectionError

        monkeypatch.setattr(imagenet, "hf_hub_download", offline)
        with pytest.raises(SetupError, match=r"model\.init_cfg\.weights=FILE"):
            ImageNetInit("timm/never-cached")(DilatedResNet(18))

    def test_fc6_and_fc7_come_from_either_layout(self):
        fc6, fc7 = torch.randn(2, 3, 7, 7), torch.randn(2, 2, 1, 1)
        timm = {"pre_logits.fc1.weight": fc6, "pre_logits.fc2.weight": fc7, "head.fc.weight": fc7}
        wanted = {"fc6.weight": fc6.flatten(1), "fc7.weight": fc7.flatten(1)}
        plain = dict(
            zip(("classifier.0.weight", "classifier.3.weight"), wanted.values(), strict=True)
        )
        with torch.device("meta"):
            layers = VGG16RoILayers()
        for weights in (timm, plain):
            torch.testing.assert_close(layers.select(weights), wanted)


class TestCoco:
    @pytest.fixture
    def files(self, tmp_path):
        """A ResNet's weights as a classifier's, and under the names that DETR gives them."""
        weights = torchvision.models.resnet18().state_dict()
        detector = {f"model.backbone.conv_encoder.model.{k}": v for k, v in weights.items()}
        detector = {k: v for k, v in detector.items() if "num_batches" not in k and "fc." not in k}
        torch.save(weights, tmp_path / "classifier.pth")
        torch.save(detector | {"model.encoder.weight": torch.ones(1)}, tmp_path / "detector.pth")
        return weights, tmp_path / "classifier.pth", tmp_path / "detector.pth"

    def test_the_backbone_is_filled_and_the_extra_data_is_named(self, files, caplog):
        caplog.set_level("INFO", "widerperson")
        CocoInit(files[2])(backbone := DilatedResNet(18, out_stages=(3, 4, 5)))
        assert all(torch.equal(v, files[0][k]) for k, v in backbone.state_dict().items())
        assert "trained on COCO. That is extra training data" in caplog.text

    def test_neither_kind_of_weights_passes_for_the_other(self, files):
        with pytest.raises(InputError, match=r"init_cfg\.type=ImageNet"):
            CocoInit(files[1])(DilatedResNet(18))
        with pytest.raises(InputError, match=r"init_cfg\.type=COCO"):
            ImageNetInit(files[2])(DilatedResNet(18))
