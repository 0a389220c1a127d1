import pytest
import timm
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import save_file

from tests.builders import write
from widerperson import InputError
from widerperson.experiments import Detector, train
from widerperson.plugin.models.imagenet import ImageNetInit
from widerperson.plugin.models.timm_backbones import TimmBackbone, TimmPyramid

SWIN, DINOV2, TINY_VIT = "swin_tiny_patch4_window7_224", "vit_small_patch14_dinov2", "test_vit"


def assert_normalised(found, wanted):
    """A backbone gives its network's maps through a layer norm. `wanted` has its channels last."""
    wanted = F.layer_norm(wanted, wanted.shape[-1:], eps=1e-6).permute(0, 3, 1, 2)
    torch.testing.assert_close(found, wanted, atol=2e-3, rtol=1e-3)


@pytest.mark.slow
@torch.no_grad()
def test_swin_gives_the_features_of_microsofts_at_any_size_whatever_came_before():
    backbone = TimmPyramid(SWIN).eval()
    ImageNetInit()(backbone)
    maps = backbone(torch.randn(1, 3, 45, 70))
    assert [each.shape[2:] for each in maps] == [(12, 20), (6, 10), (3, 5), (2, 3)]
    reference = transformers.SwinModel.from_pretrained("microsoft/swin-tiny-patch4-window7-224")
    images = torch.randn(1, 3, 224, 448)
    wanted = reference(images, output_hidden_states=True).reshaped_hidden_states[-1]
    assert_normalised(backbone(images)[-1], wanted.permute(0, 2, 3, 1))


@pytest.mark.slow
@torch.no_grad()
def test_dinov2_gives_transformers_features_from_either_layout_of_its_weights():
    own, converted = TimmPyramid(DINOV2).eval(), TimmPyramid(DINOV2).eval()
    ImageNetInit()(own)
    ImageNetInit("facebook/dinov2-small")(converted)
    torch.testing.assert_close(converted.state_dict(), own.state_dict(), atol=0, rtol=0)
    images = torch.randn(1, 3, 592, 592)  # 37 patches, as it was trained
    reference = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    wanted = reference(F.interpolate(images, 518, mode="bilinear")).last_hidden_state[:, 1:]
    assert_normalised(converted(images)[2], wanted.view(1, 37, 37, -1))


def test_a_plain_vit_has_a_pyramid_and_no_weight_that_its_file_does_not_fill(tmp_path):
    weights = timm.create_model(TINY_VIT).state_dict()
    save_file(weights, file := tmp_path / "model.safetensors")
    first, second = TimmPyramid(TINY_VIT).eval(), TimmPyramid(TINY_VIT).eval()
    for backbone in (first, second):
        ImageNetInit(file)(backbone)
    assert all(each.requires_grad for each in first.parameters())
    first(torch.randn(1, 3, 200, 17))
    maps = first(images := torch.randn(1, 3, 45, 70))
    assert [each.shape[2:] for each in maps] == [(12, 20), (6, 10), (3, 5), (2, 3)]
    torch.testing.assert_close(maps, second(images), atol=0, rtol=0)

    del weights["blocks.0.attn.proj.weight"]
    save_file(weights, file)
    with pytest.raises(InputError, match="not those of test_vit"):
        ImageNetInit(file)(first)


@pytest.mark.parametrize(("name", "stride"), [(SWIN, 8), (TINY_VIT, 8), (TINY_VIT, 16)])
def test_one_map_has_the_stride_that_is_asked_for(name, stride):
    backbone = TimmBackbone(name, stride)
    [features] = backbone(torch.randn(1, 3, 64, 96))
    assert features.shape == (1, *backbone.channels, 64 // stride, 96 // stride)
    features.sum().backward()
    assert all(each.grad is not None for each in backbone.parameters())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "backbone", "weights"),
    [
        ("crowd_small", dict(_delete_=True, type="TimmPyramid", name=SWIN), None),
        (
            "crowd_small",
            dict(_delete_=True, type="TimmPyramid", name=DINOV2),
            "facebook/dinov2-small",
        ),
        ("frcnn_timm_small", dict(name=DINOV2), None),
    ],
)
def test_a_config_names_only_the_backbone_and_its_weights(
    base, backbone, weights, scenes, tmp_path
):
    text = f"""_base_ = "widerperson::custom/{base}"
model = dict(init_cfg=dict(type="ImageNet", weights={weights!r}), backbone={backbone})"""
    options = {"train_cfg.max_iters": 1, "input_size": 96, "default_hooks.checkpoint": None}
    if base == "crowd_small":
        options["train_dataloader.dataset.pipeline.3.size"] = (96, 64)
    config = write(tmp_path / "mine.py", text)
    run = train(config, data_root=scenes, work_dir=tmp_path / "run", options=options)
    assert run.result
    assert Detector(run.folder / "final.pth")(scenes / "Images" / "val_0000.jpg").shape[1] == 5
