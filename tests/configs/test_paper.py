"""The paper's configs: their settings, and real steps on real WiderPerson images."""

import json
import shutil
from itertools import pairwise

import pytest
from mmdet.registry import TASK_UTILS

from widerperson.experiments import load_config, train
from widerperson.experiments.benchmarks import BENCHMARKS
from widerperson.experiments.plans.plan_file import read_plan
from widerperson.experiments.plans.variants import differences
from widerperson.experiments.reproduction import light
from widerperson.plugin.runner.config import LOADERS, fit_pipelines
from widerperson.shipped import config_names, plan_names

FASTER_RCNN = ["widerperson/frcnn_vgg16", "widerperson/frcnn_r50"]
RETINANET = "widerperson/retinanet_r50"


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        *((name, (2, 0.01, 180_000, [120_000])) for name in FASTER_RCNN),
        (RETINANET, (16, 0.02, 25_000, [16_000, 21_000])),
    ],
)
def test_schedule_and_input(name, schedule):
    cfg = load_config(name)
    sgd, decay = cfg.optim_wrapper.optimizer, cfg.param_scheduler[-1]
    batch = cfg.train_dataloader.batch_size
    assert (batch, sgd.lr, cfg.train_cfg.max_iters, decay.milestones) == schedule
    assert (sgd.type, sgd.momentum, sgd.weight_decay, decay.gamma) == ("SGD", 0.9, 0.0005, 0.1)
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        assert dict(type="Resize", scale=(1400, 800), keep_ratio=True) in loader.dataset.pipeline
    random = [step for step in cfg.train_dataloader.dataset.pipeline if "Random" in step.type]
    assert random == [dict(type="RandomFlip", prob=0.5)]


@pytest.mark.parametrize(("name", "pooled"), list(zip(FASTER_RCNN, (7, 14), strict=True)))
def test_faster_rcnn_has_the_five_improvements(name, pooled):
    model = load_config(name).model
    generator = TASK_UTILS.build(model.rpn_head.anchor_generator | dict(strides=[8]))
    widths, heights = (2 * generator.base_anchors[0][:, 2:]).T
    assert (widths / heights).tolist() == pytest.approx([0.41] * 11, abs=0.001)
    assert heights[[0, -1]].tolist() == pytest.approx([50, 1005], abs=0.5)
    pool = model.roi_head.bbox_roi_extractor
    assert (model.backbone.stride, pool.size, pool.se_reduction) == (8, pooled, 16)
    assert model.dynamic_sampling
    samplers = [model.train_cfg[stage].sampler for stage in ("rpn", "rcnn")]
    assert [(each.num, each.pos_fraction) for each in samplers] == [(256, 0.5), (128, 0.25)]
    stages = (model.train_cfg.rpn_proposal, model.test_cfg.rpn, model.test_cfg.rcnn)
    limits = [(stage.nms.iou_threshold, stage.max_per_img) for stage in stages]
    assert limits == [(0.7, 2000), (0.7, 2000), (0.5, 1000)]


def test_retinanet_changes_only_the_shape_of_its_anchors():
    anchors = load_config(RETINANET).model.bbox_head.anchor_generator
    assert (anchors.octave_base_scale, anchors.scales_per_octave, anchors.ratios) == (4, 3, [2.44])


def changes(name, base="widerperson/frcnn_vgg16"):
    return differences(load_config(name).to_dict(), load_config(base).to_dict())


def test_neighbouring_columns_of_table_v_differ_in_one_switch():
    columns = [row.config for row in read_plan("table5").rows]
    assert columns == [row.config for row in read_plan("table5-crowds").rows]
    assert columns[-1] == "widerperson/frcnn_vgg16"
    assert [changes(*pair) for pair in pairwise(columns)] == [
        {
            "model.rpn_head.anchor_generator.scales": [8, 16, 32],
            "model.rpn_head.anchor_generator.ratios": [0.5, 1, 2],
        },
        {"model.backbone.stride": 16},
        {"model.roi_head.bbox_roi_extractor.se_reduction": None},
        {"train_dataloader.dataset.ignore_regions": False},
        {"model.dynamic_sampling": False},
    ]


def test_riders_and_fractions_change_one_setting():
    assert changes("ablation/riders") == {"train_dataloader.dataset.also_train_on": ["rider"]}
    shares = [changes(row.config) for row in read_plan("quantity").rows[:-1]]
    assert shares == [{"train_dataloader.dataset.fraction": 1 / n} for n in (16, 8, 4, 2)]


@pytest.mark.parametrize(
    ("dataset", "size", "zoom", "steps", "decay_at"),
    [
        ("citypersons", (2048, 1024), 1.3, 60_000, 40_000),
        ("caltech", (640, 480), 2, 120_000, 80_000),
    ],
)
def test_the_other_datasets_change_only_size_and_schedule(dataset, size, zoom, steps, decay_at):
    name, benchmark = f"{dataset}/frcnn_vgg16_{dataset}", BENCHMARKS[dataset]
    changed = changes(name)
    warm_up, decay = changed.pop("param_scheduler")
    assert (warm_up["end"], decay["milestones"], decay["gamma"]) == (500, [decay_at], 0.1)
    assert changed.pop("input_size") == benchmark.input_size == tuple(round(zoom * s) for s in size)
    for loader in ("val", "test"):
        assert changed.pop(f"{loader}_dataloader.dataset.split", "val") == benchmark.scored_split
    fit_pipelines(resized := load_config(FASTER_RCNN[0], input_size=benchmark.input_size))
    for loader in LOADERS:
        assert changed.pop(f"{loader}.dataset.pipeline") == resized[loader].dataset.pipeline
    changed.pop("train_cfg.val_interval", None)
    assert changed == {
        "benchmark": dataset,
        "data_root": f"data/{benchmark.title}",
        "train_cfg.max_iters": steps,
        "optim_wrapper.optimizer.lr": 0.001,
    }
    assert changes(f"{dataset}/finetune_vgg16_{dataset}", name) == {
        "load_from": "work_dirs/frcnn_vgg16/final.pth",
        "model.init_cfg": None,
        "optim_wrapper.optimizer.lr": 0.0005,
    }


def test_the_plans_use_every_variant_and_no_two_configs_share_a_work_dir():
    planned = {row.config for name in plan_names() for row in read_plan(name).rows} | {light.CONFIG}
    names = config_names()
    others = ("widerperson/", "custom/", "demo/", "crowdhuman/", "citypersons/crowd_")
    assert {name for name in names if not name.startswith(others)} <= planned
    assert len({name.split("/")[1] for name in names}) == len(names)


@pytest.mark.parametrize("name", [*FASTER_RCNN, RETINANET])
def test_the_loss_falls_from_imagenet_weights(name, reference, tmp_path):
    """Images and samples are small here, so that it takes seconds.

    A two-stage detector's box loss then goes by how many positives are drawn, and not by learning.
    So each of its stages' classification losses must fall, with no warm-up to slow that.
    """
    options = {
        "train_cfg.max_iters": 8,
        "train_dataloader.batch_size": 2,
        "train_dataloader.dataset.pipeline.2.scale": (224, 160),
        "default_hooks.logger.interval": 2,  # the four images once
        "default_hooks.checkpoint.save_last": False,
        "log_processor.window_size": 2,
    }
    if name in FASTER_RCNN:
        options |= {"model.dynamic_sampling": False, "model.train_cfg.rcnn.sampler.num": 8}
        options["model.train_cfg.rpn_proposal.nms_pre"] = 1000
        options["param_scheduler"] = None
    run = train(
        name, data_root=reference / "widerperson_sample", work_dir=tmp_path, options=options
    )
    [scalars] = tmp_path.glob("*/vis_data/scalars.json")
    first, *_, last = map(json.loads, scalars.read_text().splitlines())
    shutil.rmtree(tmp_path)  # half a gigabyte
    assert run.result is None  # the sample has no val split
    for term in ("loss_rpn_cls", "loss_cls") if name in FASTER_RCNN else ("loss",):
        assert last[term] < first[term]
