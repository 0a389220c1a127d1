"""The benchmarks run, and their peers do the same work. Nothing here is timed."""

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.registry import init_default_scope

import rawlight
from benchmarks import contenders
from benchmarks.loads import records, write_load
from benchmarks.measuring import Row
from benchmarks.peers import plain_numpy
from benchmarks.peers.stock_mmdet import stock_config
from tests.builders import TINY
from widerperson import read_annotations
from widerperson.experiments import load_config


def test_a_target_is_a_floor_on_a_gain_or_a_ceiling_on_a_cost():
    rows = [
        Row("", "", "s", 2, 1, 3),
        Row("", "", "s", 1.25, 3, 2, True),
        Row("", "", "s", 2, theirs=1),
    ]
    assert [(row.ratio, row.verdict) for row in rows] == [
        (3, "met"),
        (1.5, "missed"),
        (None, "not measured"),
    ]


@pytest.mark.parametrize(
    "name", ["custom/frcnn_r18_small", "widerperson/frcnn_r50", "widerperson/retinanet_r50"]
)
def test_the_stock_peer_is_the_same_network(name):
    init_default_scope("mmdet")
    cfg = load_config(name, data_root="unused")
    with torch.device("meta"):
        ours, stock = (MODELS.build(each.model) for each in (cfg, stock_config(cfg, mixed=False)))
    assert type(stock).__module__.startswith("mmdet.")
    shapes = [
        {k: (w.shape, w.requires_grad) for k, w in each.named_parameters()}
        for each in (ours, stock)
    ]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize(
    ("work", "who", "passes"),
    [
        (contenders.train, "ours", dict(seconds=1, floor=1)),
        (contenders.train, "stock", dict(seconds=1)),
        (contenders.test, "ours", dict(seconds=1)),
        (contenders.test, "stock", dict(seconds=1)),
        (contenders.sweep, "ours", None),
    ],
)
def test_each_contender_times_the_same_work(scenes, tmp_path, monkeypatch, work, who, passes):
    """The clock here counts the passes through the backbone."""
    from mmdet.models import TwoStageDetector

    seen, extract = [], TwoStageDetector.extract_feat
    monkeypatch.setattr(TwoStageDetector, "extract_feat", lambda *a: seen.append(1) or extract(*a))
    monkeypatch.setattr(contenders, "now", lambda: len(seen))
    load = write_load(records(scenes, "val"), tmp_path / "load")
    assert np.array_equal(*(read_annotations(root).roles for root in (scenes, load)))
    options = {"input_size": 96, "model.test_cfg.rpn.max_per_img": 4}
    options["test_dataloader.batch_size"] = 1
    cfg = load_config(TINY, options, data_root=load, work_dir=tmp_path / "run")
    init_default_scope("mmdet")
    figures = work(who, cfg, 5 if passes else 1)
    figures.pop("gigabytes", None)
    assert figures.pop("rois", 64) > 40
    assert figures == (
        passes or dict.fromkeys(("seconds", "floor", "whole"), max(2, figures["floor"]))
    )


def test_the_plain_formula_darkens_as_we_do():
    light = np.full((300, 300), 3000, dtype=np.uint16)
    ours = rawlight.darken(light, rawlight.Sensor(0.5, 2, 512, 16383), 0.01, seed=0)
    theirs = plain_numpy.darken(light, 0.01, 0.5, 2, 512.0, 16383.0)
    assert (ours.mean() - 512, ours.var()) == pytest.approx(
        (theirs.mean() - 512, theirs.var()), rel=0.02
    )
