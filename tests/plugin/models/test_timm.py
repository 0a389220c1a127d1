import re
import shutil

import pytest
import timm
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from safetensors.torch import save_file

from tests.builders import ROOT, as_options, write
from widerperson import InputError, convert
from widerperson.experiments import Detector, load_config
from widerperson.plugin.models.imagenet import ImageNetInit
from widerperson.plugin.models.timm_backbones import TimmBackbone, TimmPyramid


def weights_file(name, folder):
    """A whole classifier's random weights, as the Hub would have them."""
    torch.manual_seed(0)
    classifier = timm.create_model(name).eval()
    save_file(classifier.state_dict(), folder / "model.safetensors")
    return classifier, folder / "model.safetensors"


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("resnet18", 256),
        ("regnetx_002", 152),
        ("mobilenetv3_small_050", 24),
        ("convnext_atto", 160),
    ],
)
def test_a_backbone_has_stride_8_and_knows_its_channels(name, channels):
    backbone = TimmBackbone(name).train()
    [features] = backbone(torch.randn(1, 3, 64, 96))
    assert (features.shape, backbone.channels) == ((1, channels, 8, 12), [channels])
    norms = [m for m in backbone.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    assert not any(norm.training or norm.weight.requires_grad for norm in norms)


@pytest.mark.parametrize(("name", "stage"), [("convnext_atto", 2), ("tf_efficientnet_lite0", 3)])
def test_it_computes_what_the_classifier_does_with_its_own_normalisation(name, stage, tmp_path):
    classifier, file = weights_file(name, tmp_path)
    backbone = TimmBackbone(name, stride=16).eval()
    ImageNetInit(file)(backbone)
    rgb = torch.rand(1, 3, 64, 64)

    def normalised(mean, std):
        return (rgb - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(std).view(3, 1, 1)

    own = normalised(classifier.pretrained_cfg["mean"], classifier.pretrained_cfg["std"])
    wanted = classifier.forward_intermediates(own, intermediates_only=True)[stage]
    [found] = backbone(normalised((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3 * wanted.abs().max().item())


@pytest.mark.parametrize(
    ("name", "stride", "message"),
    [
        ("densenet121", 8, "cannot be dilated to stride 8 .* Set model.backbone.stride=16"),
        ("beit_base_patch16_224", 16, "images of any size"),
        ("convnxt_tiny", 8, "Is it convnext_tiny"),
        ("hf-hub:timm/resnet18.tv_in1k", 8, "no model named"),
    ],
)
def test_an_unsuitable_network_is_refused(name, stride, message):
    with pytest.raises(InputError, match=message):
        TimmBackbone(name, stride)


def test_another_networks_weights_are_refused(tmp_path):
    _, file = weights_file("mobilenetv3_small_075", tmp_path)
    with pytest.raises(InputError, match="not those of efficientnet_b0"):
        ImageNetInit(file)(TimmBackbone("efficientnet_b0"))


def test_the_tutorial(cli, scenes, tmp_path, monkeypatch):
    """Its own config and commands, with a few steps and with weights from a file."""
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    [config] = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "mobilenet.py", config)
    shutil.copytree(scenes / "Images", "my_photos/Images")
    for split in ("train", "val"):
        convert(scenes, f"my_photos/{split}.json", to="coco", split=split)
    _, file = weights_file(re.search(r'name="(.*?)"', config)[1], tmp_path)
    small = {"train_cfg.max_iters": 2, "input_size": 128}
    weights = {"custom/crowd_small": {"model.init_cfg": None}}
    weights["mobilenet.py"] = {"model.init_cfg.weights": file}

    commands = [line.split()[1:] for line in re.findall(r"^widerperson .*", text, re.MULTILINE)]
    for command in commands:
        options = as_options(small | weights[command[1]]) if command[0] == "train" else []
        done = cli(*command, *options)
        assert done.code == 0, done.err
    assert (tmp_path / "report.html").is_file()
    assert (tmp_path / "found" / "detections.json").is_file()
    assert isinstance(Detector("work_dirs/mobilenet/final.pth").model.network.backbone, TimmPyramid)


def test_every_weight_of_a_crowd_detector_on_timm_gets_a_gradient_as_ddp_needs():
    backbone = dict(_delete_=True, type="TimmPyramid", name="resnet10t")
    config = load_config("custom/crowd_small", {"model.backbone": backbone})
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(config.model)
    sample = DetDataSample(metainfo=dict(img_shape=(64, 64)))
    sample.gt_instances = InstanceData(bboxes=torch.tensor([[9.0, 9, 29, 59]]))
    sum(model.loss(torch.rand(1, 3, 64, 64), [sample]).values()).backward()
    assert [
        name for name, w in model.named_parameters() if w.requires_grad and w.grad is None
    ] == []


def test_weights_of_another_recipe_bring_their_normalisation():
    backbone = TimmBackbone("test_vit.r160_in1k", stride=16)  # which has a mean and a std of 0.5
    assert backbone.mean.any()
    backbone.expect("timm/deit_tiny_patch16_224.fb_in1k")
    assert (backbone.mean.any(), backbone.std.flatten().tolist()) == (False, [1, 1, 1])
