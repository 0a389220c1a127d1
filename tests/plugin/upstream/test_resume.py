import shutil

import pytest
import torch

from tests.builders import TINY
from widerperson.experiments import train
from widerperson.plugin.datasets import transforms


@pytest.fixture
def decoded(monkeypatch):
    """The names of the training images decoded so far."""
    names, read_rgb = [], transforms.read_rgb

    def spy(path, *levels, **settings):
        names.extend([path.name] if path.name.startswith("train") else [])
        return read_rgb(path)

    monkeypatch.setattr(transforms, "read_rgb", spy)
    return names


def last_rate(folder, iteration):
    return torch.load(folder / f"iter_{iteration}.pth")["optimizer"]["param_groups"][0]["lr"]


def test_a_resumed_run_takes_the_batches_and_rates_of_an_unbroken_one(
    trained, scenes, tmp_path, decoded
):
    longer = {"train_cfg.max_iters": 7, "default_hooks.checkpoint.interval": 2}
    longer["optim_wrapper.optimizer.lr"] = 0.0002  # not the rate that `trained` had
    train(TINY, data_root=scenes, work_dir=tmp_path / "whole", options=longer)
    unbroken = decoded[:]
    decoded.clear()
    shutil.copytree(trained.folder, tmp_path / "resumed")
    train(TINY, data_root=scenes, work_dir=tmp_path / "resumed", resume=True, options=longer)
    assert decoded == unbroken[-6:]
    assert last_rate(tmp_path / "resumed", 6) == pytest.approx(last_rate(tmp_path / "whole", 6))
    kept = sorted(path.name for path in (tmp_path / "resumed").glob("*.pth"))
    assert kept == ["final.pth", "iter_6.pth", "iter_7.pth"]


def test_resuming_at_iteration_120000_decodes_no_skipped_image(trained, scenes, tmp_path, decoded):
    checkpoint = torch.load(trained.folder / "iter_4.pth")
    checkpoint["meta"]["iter"] = 120_000
    torch.save(checkpoint, tmp_path / "iter_120000.pth")
    options = {"train_cfg.max_iters": 120_001}
    train(TINY, data_root=scenes, work_dir=tmp_path, resume=True, options=options)
    assert len(decoded) == 2
