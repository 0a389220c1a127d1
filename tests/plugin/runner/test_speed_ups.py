"""What makes a run faster leaves its results alone."""

import re
from collections import OrderedDict
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from mmengine.optim import build_optim_wrapper

from tests.builders import QUICK, TINY
from widerperson import TrainingError
from widerperson.experiments import train
from widerperson.plugin.datasets.low_light import aodraw_input
from widerperson.plugin.models import anchor_heads
from widerperson.plugin.runner import fusing, loop, losses, precision


@pytest.mark.parametrize("optimizer", ["AdamW", "SGD"])
def test_a_fused_optimiser_takes_the_steps_of_the_plain_one(scenes, tmp_path, optimizer):
    options = QUICK | dict.fromkeys(("val_dataloader", "val_cfg", "val_evaluator"))
    options |= {"optim_wrapper.optimizer.type": optimizer, "train_cfg.max_iters": 1}
    saved = []
    for name, own in (("fused", {}), ("plain", {"optim_wrapper.optimizer.foreach": False})):
        train(TINY, data_root=scenes, work_dir=tmp_path / name, options=options | own)
        saved.append(torch.load(tmp_path / name / "iter_1.pth", weights_only=True))
    flags = [bool(each["optimizer"]["param_groups"][0].get("fused")) for each in saved]
    assert flags == [torch.__version__ >= "2.4", False]
    torch.testing.assert_close(*(each["state_dict"] for each in saved), atol=1e-6, rtol=0)


def test_resuming_in_another_memory_layout_takes_the_same_steps(trained, scenes, tmp_path):
    """As from a GPU's checkpoint on a CPU. A fused kernel sees memory, and not shapes."""
    saved = torch.load(trained.folder / "iter_2.pth", weights_only=True)
    for state in saved["optimizer"]["state"].values():
        if state["exp_avg"].ndim == 4:
            state["exp_avg"] = state["exp_avg"].contiguous(memory_format=torch.channels_last)
    torch.save(saved, tmp_path / "turned.pth")
    ends = []
    for file in (trained.folder / "iter_2.pth", tmp_path / "turned.pth"):
        run = train(
            TINY, data_root=scenes, work_dir=tmp_path / file.stem, resume=file, options=QUICK
        )
        ends.append(torch.load(run.folder / "final.pth", weights_only=True)["state_dict"])
    torch.testing.assert_close(*ends, atol=0, rtol=0)


@pytest.mark.parametrize(("is_native", "dtype"), [(True, torch.bfloat16), (False, None)])
def test_auto_is_mixed_only_on_a_cpu_that_has_bfloat16(monkeypatch, is_native, dtype):
    monkeypatch.setattr(precision, "has_bfloat16", lambda: is_native)
    assert precision.autocast_dtype("auto", torch.device("cpu")) == dtype
    assert precision.autocast_dtype("full", torch.device("cpu")) is None


def test_fused_sgd_keeps_its_momentum_sound_when_loss_scaling_skips_the_first_step(monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda like: torch.full_like(like, torch.nan))
    weight = torch.nn.Parameter(torch.zeros(64))
    settings = fusing.fused(dict(type="SGD", lr=1, momentum=0.5), "cpu")
    optimizer, scaler = (
        getattr(torch.optim, settings.pop("type"))([weight], **settings),
        torch.amp.GradScaler("cpu"),
    )
    fusing.prepare_fused_step(optimizer)
    for gradient in (torch.inf, 1, 1):
        optimizer.zero_grad()
        scaler.scale(gradient * weight.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert weight.tolist() == [-1 - 1.5] * 64


def test_under_float16_the_loss_is_scaled_and_the_step_is_not_autocast(monkeypatch):
    monkeypatch.setattr(fusing, "_GradScaler", partial(torch.amp.GradScaler, "cpu"))
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    wrapper = fusing.PedestrianOptimWrapper(optimizer=torch.optim.SGD(model.parameters(), lr=2**20))
    unscaled = wrapper.state_dict()
    wrapper.scale_the_loss()
    wrapper.load_state_dict(unscaled)  # as when a run from another card is resumed
    with wrapper.optim_context(model):
        output = model(torch.ones(1))
    # Unscaled, a gradient of 2**-30 is 0 in float16.
    wrapper.update_params(output.half().float().sum() * 2**-30)
    assert (output.dtype, model.weight.item()) == (torch.float32, 1 - 2**-10)


def test_weights_with_no_rate_get_no_gradient():
    layers = OrderedDict(backbone=torch.nn.Linear(1, 1), head=torch.nn.Linear(1, 1))
    settings = dict(
        type=fusing.PedestrianOptimWrapper,
        optimizer=dict(type="SGD", lr=1),
        paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0))),
    )
    wrapper = build_optim_wrapper(model := torch.nn.Sequential(layers), settings)
    wrapper.backward(model(torch.ones(1)).sum())
    assert [each.grad is None for each in model.parameters()] == [True, True, False, False]


def test_tf32_is_off_only_inside_the_layers_that_need_float32():
    seen = []
    model = torch.nn.Sequential(
        OrderedDict(backbone=torch.nn.Conv2d(1, 1, 1), neck=torch.nn.Conv2d(1, 1, 1))
    )
    for layer in model:
        layer.forward = lambda x: seen.append(torch.backends.cudnn.allow_tf32) or x
    precision.accelerate(model, "full", sees_mosaics=True)
    model(torch.ones(1, 1, 1, 1))
    assert seen == [False, True]


def test_mixed_precision_tells_each_dn_above_black_apart_in_a_mosaic():
    inputs = aodraw_input(512 + torch.arange(64.0).view(64, 1, 1).expand(64, 2, 2))[:, :1, :1, :1]
    values = []
    for sees_mosaics in (False, True):
        model = torch.nn.Sequential(OrderedDict(backbone=torch.nn.Conv2d(1, 1, 1, bias=False)))
        torch.nn.init.ones_(model.backbone.weight)
        precision.accelerate(model, "mixed", sees_mosaics)
        values.append(len(model(inputs).unique()))
    assert values == [11, 64]


def test_casting_the_weights_once_for_all_parts_takes_the_same_steps(scenes, tmp_path, monkeypatch):
    options = {"train_cfg.max_iters": 2, "train_cfg.images_per_pass": 1, "precision": "mixed"}
    options |= {"input_size": 96} | dict.fromkeys(("val_dataloader", "val_cfg", "val_evaluator"))
    ends = []
    for name in ("once", "for each"):
        run = train(TINY, data_root=scenes, work_dir=tmp_path / name, options=options)
        ends.append(torch.load(run.folder / "final.pth", weights_only=True)["state_dict"])
        monkeypatch.setattr(loop, "weights_cast_once", nullcontext)
    torch.testing.assert_close(*ends, atol=0, rtol=0)


def test_groups_with_the_same_settings_step_as_one_and_stay_apart(monkeypatch):
    weights = [torch.nn.Parameter(torch.ones(2)) for _ in range(5)]
    groups = [dict(params=[each], lr=0.1 * (1 + at % 2)) for at, each in enumerate(weights)]
    optimizer, calls, kernel = torch.optim.SGD(groups, fused=True), [], torch._fused_sgd_
    fusing.prepare_fused_step(optimizer)
    monkeypatch.setattr(torch, "_fused_sgd_", lambda *a, **k: calls.append(1) or kernel(*a, **k))
    sum(each.sum() for each in weights).backward()
    optimizer.step()
    assert [each[0].item() for each in weights] == pytest.approx([0.9, 0.8, 0.9, 0.8, 0.9])
    assert (len(calls), len(optimizer.state_dict()["param_groups"])) == (2, 5)


class TestLossesThatAreReadLate:
    """As on a GPU."""

    @pytest.fixture(autouse=True)
    def late(self, monkeypatch):
        monkeypatch.setattr(losses, "is_free_to_read", lambda value: False)

    def test_the_log_has_the_same_figures(self, scenes, tmp_path, monkeypatch):
        logged = []
        for name in ("late", "at once"):
            options = QUICK | {"default_hooks.logger.interval": 3}
            run = train(TINY, data_root=scenes, work_dir=tmp_path / name, options=options)
            log = (run.folder / "run.log").read_text()
            logged.append(re.findall(r"(?:loss\w*|grad_norm): [\d.]+", log))
            monkeypatch.undo()
        assert logged[0] == logged[1] != []

    def test_divergence_names_its_own_step_and_saves_nothing(self, scenes, tmp_path, monkeypatch):
        factors, total = iter([1] * 8 + [1] * 4 + [torch.nan] * 99), anchor_heads.weighted_sum
        monkeypatch.setattr(anchor_heads, "weighted_sum", lambda *a: total(*a) * next(factors))
        options = {"train_cfg.max_iters": 9, "default_hooks.checkpoint.interval": 5}
        with pytest.raises(TrainingError, match=r"iteration 3,.*loss_rpn_cls"):
            train(TINY, data_root=scenes, work_dir=tmp_path, options=options)
        assert not list(tmp_path.glob("*.pth"))
