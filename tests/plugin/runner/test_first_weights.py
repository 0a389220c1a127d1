"""One of mmdet's backbones in place of ours, and what a run starts from."""

import pytest
import torch
import torchvision

from tests.builders import TINY, write

STATISTICS, STEM = "backbone.bn1.running_mean", "backbone.conv1.weight"


@pytest.fixture
def swapped(tmp_path):
    def config(weights=None):
        backbone = dict(_delete_=True, type="ResNet", depth=18, out_indices=[1], frozen_stages=1)
        if weights:
            torch.save(weights, file := tmp_path / "resnet.pth")
            backbone["init_cfg"] = dict(type="Pretrained", checkpoint=str(file))
        text = (
            f'_base_ = "widerperson::{TINY}"\nmodel = dict(feature_stride=8, backbone={backbone})'
        )
        return write(tmp_path / "mine.py", text)

    return config


def learnt(tmp_path, name):
    return torch.load(tmp_path / "run" / name)["state_dict"]


@pytest.mark.parametrize("whose", ["mmdet's", "ours"])
def test_from_random_weights_nothing_is_frozen_before_or_after_resuming(
    train, swapped, tmp_path, whose
):
    config = swapped() if whose == "mmdet's" else TINY
    options = {"model.backbone.frozen": True} if whose == "ours" else {}
    options["optim_wrapper.paramwise_cfg._delete_"] = True
    options["optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult"] = 0
    done = train(config=config, options=options | {"train_cfg.max_iters": 2})
    assert "starts from random ones, and none of those layers is frozen" in done.err
    assert "The backbone is frozen" not in done.err
    assert train("--resume", config=config, options=options).code == 0
    early, late = learnt(tmp_path, "iter_2.pth"), learnt(tmp_path, "iter_4.pth")
    assert early[STATISTICS].any()
    assert not any(torch.equal(early[name], late[name]) for name in (STATISTICS, STEM))


def test_pretrained_layers_stay_frozen_and_mmengines_warning_is_shown(train, swapped, tmp_path):
    weights = torchvision.models.resnet18().state_dict()
    done = train(config=swapped(weights), options={"train_cfg.max_iters": 1})
    assert done.err.count("unexpected key in source state_dict: fc.weight") == 1
    assert (tmp_path / "run" / "run.log").read_text().count("unexpected key") == 1
    assert torch.equal(learnt(tmp_path, "final.pth")[STEM], weights["conv1.weight"])


def test_a_run_says_which_part_learns_nothing_whatever_its_rate(train, swapped):
    options = {"model.backbone.frozen_stages": 4, "train_cfg.max_iters": 1}
    done = train(config=swapped(torchvision.models.resnet18().state_dict()), options=options)
    assert done.code == 0
    assert "The backbone is frozen by model.backbone, whatever its lr_mult." in done.err


@pytest.mark.parametrize("lacking", ["", "layer2"])
def test_a_pretrained_file_that_does_not_fit_is_refused(train, swapped, lacking):
    weights = torchvision.models.resnet18().state_dict()
    renamed = {f"net.{k}" if k.startswith(lacking) else k: v for k, v in weights.items()}
    done = train(config=swapped(renamed))
    assert (done.code, f"has no weights for backbone.{lacking}" in done.err) == (1, True)
