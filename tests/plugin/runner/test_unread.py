import pytest

from tests.builders import write
from widerperson import InputError
from widerperson.experiments import load_config
from widerperson.plugin.runner.unread import unread_by_model

CROWD, FRCNN = "custom/crowd_small", "custom/frcnn_r18_small"


@pytest.mark.parametrize(
    ("config", "key", "meant"),
    [
        (CROWD, "test_cfg.score_threshold", "test_cfg.score_thr"),
        (CROWD, "test_cfg.max_per_image", "test_cfg.max_per_img"),
        (CROWD, "test_cfg.iou_threshold", "test_cfg.nms.iou_threshold"),
        (CROWD, "test_cfg.nms.iou_thr", "test_cfg.nms.iou_threshold"),
        (FRCNN, "test_cfg.score_thr", "test_cfg.rcnn.score_thr"),
        (FRCNN, "test_cfg.nms.iou_threshold", "test_cfg.rcnn.nms"),
        (FRCNN, "train_cfg.rcnn.pos_iou_thr", "train_cfg.rcnn.assigner.pos_iou_thr"),
    ],
)
def test_an_option_that_would_change_nothing_is_refused(config, key, meant):
    with pytest.raises(InputError, match=rf"does not read .* Is it .*model.{meant}\b"):
        load_config(config, {f"model.{key}": 0.3})


@pytest.mark.parametrize(("config", "place"), [(CROWD, "nms"), (FRCNN, "rcnn.nms")])
@pytest.mark.parametrize(
    "rule",
    [
        dict(type="softnms"),
        dict(type="Soft-NMS"),
        dict(type="soft_nms", method="gausian"),
        dict(type="soft_nms", minimum=0.1),
        dict(method="gaussian"),
        dict(iou_threshold="half"),
    ],
)
def test_an_nms_that_cannot_be_followed_is_refused_before_training(config, place, rule):
    with pytest.raises(InputError, match=f"cannot follow model.test_cfg.{place} = .*soft_nms also"):
        load_config(config, {f"model.test_cfg.{place}.{key}": rule[key] for key in rule})


@pytest.mark.parametrize(
    ("config", "key", "value"),
    [
        (CROWD, "boxes", "visible"),
        (CROWD, "nms", dict(type="soft_nms", method="gaussian", sigma=0.4, min_score=0.1)),
        (CROWD, "nms.type", "fast_nms"),
        (FRCNN, "rcnn.nms.class_agnostic", True),
        (CROWD, "of_my_head", 1),
        (CROWD, "rpn.max_per_img", 2),  # as a plan gives it to all of its rows
        (FRCNN, "rpn.nms", None),
    ],
)
def test_a_new_setting_is_taken(config, key, value):
    assert not list(unread_by_model(load_config(config, {f"model.test_cfg.{key}": value})))


def test_a_file_with_one_is_named_once_and_still_opens(tmp_path, caplog):
    text = f'_base_ = "widerperson::{FRCNN}"\nmodel = dict(test_cfg=dict(score_thr=0.3))'
    config = load_config(load_config(write(tmp_path / "mine.py", text)), {"input_size": 64})
    assert (config.input_size, caplog.text.count("not read model.test_cfg.score_thr")) == (64, 1)
