"""The crowd detector's second output."""

import json

import numpy as np
import PIL.Image
import pytest
import torch
from mmdet.registry import MODELS

from tests.builders import box, write
from tests.plugin.models.test_crowd_head import built, maps, sample, selected
from widerperson import InputError, experiments
from widerperson.evaluation.overlap import iou
from widerperson.experiments import Detector, export, load_config, train

FRONT, BEHIND = [0, 0, 40, 100, 0, 0, 40, 100], [8, 0, 48, 100, 40, 0, 48, 100]
STEPS = [dict(type=step) for step in ("LoadUprightImage", "LoadAnnotations", "PackDetInputs")]


@pytest.fixture
def head():
    return built(type="VisibleCrowdHead")


def example(kind, has_visible):
    each = sample([(100, 60, 160, 210)])
    each.set_metainfo(dict(box_kind=kind))
    each.gt_instances.visible_bboxes = torch.tensor([[100.0, 60, 160, 120]])
    each.gt_instances.has_visible = torch.tensor([has_visible])
    return each


@pytest.mark.parametrize(("suppress_by", "people"), [(None, 2), ("whole", 1)])
def test_a_person_right_behind_another_is_kept(head, suppress_by, people):
    head.loss(maps(), [example("whole", True)])
    head.test_cfg.suppress_by = suppress_by
    found, _ = selected(head, [FRONT, BEHIND], [0.9, 0.8])
    assert len(found) == people
    assert people == 1 or found.round().tolist() == [FRONT, BEHIND]


def test_an_unknown_visible_box_teaches_nothing_and_an_untaught_output_is_not_used(head):
    assert head.loss(maps(), [example("whole", False)])["loss_visible"] == 0
    found, _ = selected(head, [BEHIND], [0.9])
    assert found.round().tolist() == [2 * BEHIND[:4]]


def test_a_head_that_saw_only_visible_boxes_gives_them_for_both(head):
    head.loss(maps(), [example("visible", True)])
    found, _ = selected(head, [BEHIND], [0.9])
    assert found.round().tolist() == [2 * BEHIND[4:]]


def test_a_dataset_of_visible_boxes_keeps_the_whole_box_from_growing(head):
    """With nothing to pull it in, it becomes several times too large in photos of that kind."""
    torch.nn.init.constant_(head.crowd_reg.bias, 5)
    head.loss(maps(), [example("visible", True)])["loss_bbox"].backward()
    assert (head.crowd_reg.bias.grad > 0).all()


def test_a_loss_reads_no_value_from_the_device(head):
    outputs = [each.to("meta") for each in head(maps(2))]
    head.to("meta").forward = lambda _: outputs
    losses = head.loss(None, [example(kind, True).to("meta") for kind in ("whole", "visible")])
    assert losses.keys() == {"loss_cls", "loss_bbox", "loss_visible"}


def test_what_would_be_learnt_wrongly_is_refused(head):
    with pytest.raises(InputError, match="given no visible boxes"):
        head.loss(maps(), [sample([])])
    with pytest.raises(InputError, match="CrowdHead has no setting 'loss_visible'"):
        built(loss_visible=dict(type="CrowdGIoULoss"))
    with pytest.raises(InputError, match=r"no 'visible_boxes', only bboxes, .*visible_bboxes"):
        head.match(*head(maps()), [example("whole", True)]).targets("visible_boxes")
    options = {"model.bbox_head.type": "VisibleCrowdHead", "model.backbone.depth": 18}
    resizing = [dict(type="BatchSyncRandomResize", random_size_range=(64, 128))]
    for key, value, message in [
        ("model.test_cfg.boxes", "full", "expected whole or visible"),
        ("model.data_preprocessor.batch_augments", resizing, "do not move visible boxes"),
    ]:
        with pytest.raises(InputError, match=message):
            MODELS.build(load_config("custom/crowd_small", options | {key: value}).model)


def paint(root, split, count, kind, rng):
    """In each image, a red person whom a blue wall hides from the waist down. Gives both boxes."""
    root.mkdir(exist_ok=True)
    people = []
    for number in range(count):
        pixels, (x, y) = np.zeros((64, 64, 3), np.uint8), rng.integers(4, (40, 14)).tolist()
        pixels[y : y + 20, x : x + 18, 0] = pixels[y + 20 :, :, 2] = 255
        pixels[..., 1] = rng.integers(60, size=(64, 64))
        PIL.Image.fromarray(pixels).save(root / f"{split}{number}.png")
        people.append(dict(whole=[x, y, 18, 50], visible=[x, y, 18, 20]))
    images = [dict(id=number, file_name=f"{split}{number}.png") for number in range(count)]
    boxes = [box(*each[kind], image_id=number) for number, each in enumerate(people)]
    write(root / f"{split}.json", dict(images=images, annotations=boxes))
    return people


def small_model(options):
    config = load_config("custom/crowd_small", {"input_size": 64} | options)
    config.model.backbone = dict(type="ResNet", depth=18, base_channels=8, norm_eval=False)
    config.model.update(init_cfg=None, neck=dict(out_channels=24, num_outs=3))
    config.model.bbox_head.type = "VisibleCrowdHead"
    return config


def test_a_second_output_that_is_never_taught_is_named(tmp_path, caplog):
    paint(tmp_path / "whole", "train", 4, "whole", np.random.default_rng(0))
    config = small_model({"train_cfg.max_iters": 20, "train_dataloader.dataset.pipeline": STEPS})
    train(config, data_root=tmp_path / "whole", work_dir=tmp_path / "run")
    assert "loss_visible stayed at 0 in every step" in caplog.text
    assert "loss_bbox" not in caplog.text


@pytest.mark.parametrize("kind", ["whole", "visible"])
def test_validation_and_test_take_the_box_that_the_scored_file_states(kind, tmp_path, caplog):
    for split, stated in (("train", "visible"), ("val", kind)):
        paint(data := tmp_path / "data", split, 4, stated, np.random.default_rng(len(split)))
        content = json.loads((data / f"{split}.json").read_text())
        write(data / f"{split}.json", content | dict(info=dict(boxes=stated)))
    config = small_model({"train_cfg.max_iters": 2, "model.test_cfg.score_thr": 0})
    run = train(config, data_root=data, work_dir=tmp_path / "run")
    with caplog.at_level("INFO"):
        tested = experiments.test(run.folder / "final.pth", work_dir=tmp_path / "run")
    assert f"Testing the model's {kind} boxes" in caplog.text
    for name, rows in run.detections.by_image().items():
        np.testing.assert_allclose(tested.detections.by_image()[name], rows, atol=0.01)


@pytest.mark.slow
def test_datasets_of_both_kinds_train_one_model_which_exports(tmp_path):
    rng, kinds = np.random.default_rng(0), ("whole", "visible")
    for kind in kinds:
        paint(tmp_path / kind, "train", 16, kind, rng)
    unseen = paint(tmp_path / "visible", "val", 4, "visible", rng)
    parts = [
        dict(type="PedestrianDataset", data_root=str(tmp_path / kind), boxes=kind, pipeline=STEPS)
        for kind in kinds
    ]
    config = small_model({"train_cfg.max_iters": 150})
    config.train_dataloader.update(batch_size=4)
    config.train_dataloader.dataset = dict(type="ConcatDataset", datasets=parts)
    for loader in (config.val_dataloader, config.test_dataloader):
        loader.dataset.data_root = str(tmp_path / "visible")  # whose kind only training states
    config.optim_wrapper.update(optimizer=dict(type="AdamW", lr=0.005), paramwise_cfg=None)
    run = train(config, work_dir=tmp_path / "run")

    assert run.result.subsets["all"].mr_percent < 1  # a whole box has an IoU of only 0.4 here
    places = dict(data_root=tmp_path / "visible", work_dir=tmp_path / "run")
    assert experiments.test(run.folder / "final.pth", **places).result.subsets["all"].mr_percent < 1
    paint(tmp_path / "whole", "val", 4, "whole", rng)
    places["data_root"] = tmp_path / "whole"
    other = experiments.test(run.folder / "resolved_config.py", run.folder / "final.pth", **places)
    assert other.result.subsets["all"].mr_percent < 1
    for kind, options in (("whole", {}), ("visible", {"model.test_cfg.boxes": "visible"})):
        done = export(run.folder / "final.pth", tmp_path / f"{kind}.onnx", options=options)
        for detector in (Detector(run.folder / "final.pth", options=options), Detector(done.file)):
            for number, (x, y, width, height) in enumerate(each[kind] for each in unseen):
                best = detector(tmp_path / "visible" / f"val{number}.png")[:1, :4]
                assert iou(best, np.array([[x, y, x + width, y + height]], float)).item() > 0.75
    soft = {"model.test_cfg.nms.type": "soft_nms"}
    with pytest.raises(InputError, match="Only plain NMS can be exported"):
        export(run.folder / "final.pth", tmp_path / "soft.onnx", options=soft)
