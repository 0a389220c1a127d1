"""The paper's three baselines: their settings, and real steps on real WiderPerson images."""

import json
import shutil

import pytest
from mmdet.registry import TASK_UTILS

from widerperson.experiments import load_config, train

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


@pytest.mark.parametrize("name", [*FASTER_RCNN, RETINANET])
def test_the_loss_falls_from_imagenet_weights(name, reference, tmp_path):
    """Images and samples are small here, so that it takes seconds."""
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
    run = train(
        name, data_root=reference / "widerperson_sample", work_dir=tmp_path, options=options
    )
    [scalars] = tmp_path.glob("*/vis_data/scalars.json")
    losses = [json.loads(line)["loss"] for line in scalars.read_text().splitlines()]
    shutil.rmtree(tmp_path)  # half a gigabyte
    assert run.result is None  # the sample has no val split
    assert losses[-1] < losses[0]
