"""What makes a run faster leaves its results alone."""

import pytest
import torch

from tests.builders import QUICK, TINY
from widerperson.experiments import train
from widerperson.plugin import precision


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
