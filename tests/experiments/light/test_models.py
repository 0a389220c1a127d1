"""mmdet models in the studies, AODRaw's among them, and training in low light."""

import json
from pathlib import Path

import mmdet
import numpy as np
import PIL.Image
import pytest
import timm
import torch
from mmdet.registry import DATASETS, MODELS
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.logging import MessageHub
from mmengine.registry import init_default_scope
from mmengine.runner import save_checkpoint
from mmengine.structures import InstanceData

import rawlight
from rawlight.frame import RGGB
from tests.builders import TINY, as_options, box, coco
from tests.experiments.light.posts import WHITE_E, write_posts
from tests.experiments.light.stock_cascade import MOSAIC, RECORD, authors_input, weights_for
from widerperson import InputError, read_annotations
from widerperson.data.raw.sensor_images import SensorImages
from widerperson.experiments import Detector, light, load_config
from widerperson.experiments import test as run_test
from widerperson.plugin.datasets.classes import labels_of, person_label
from widerperson.plugin.datasets.low_light import aodraw_input
from widerperson.plugin.models.convnext import ConvNeXtPyramid

AODRAW = "aodraw/cascade_convnext_raw"


def test_the_input_is_the_authors_on_arrays_and_tensors():
    mosaic = np.random.default_rng(0).integers(512, 16384, (8, 12))
    assert aodraw_input(mosaic) == pytest.approx(authors_input(mosaic), rel=1e-5)
    assert aodraw_input(torch.tensor(mosaic)).numpy() == pytest.approx(
        authors_input(mosaic), rel=1e-5
    )
    assert aodraw_input(np.full((2, 2), 16383)) == pytest.approx(
        np.full((2, 2, 3), 1691.6), abs=0.1
    )


def test_a_cascade_built_with_mmpretrain_and_saved_by_mmdet_gives_the_same_boxes(tmp_path):
    recorded, mosaic = json.loads(RECORD.read_text()), MOSAIC.astype(np.float32)
    theirs, state = np.array(recorded["found"]), weights_for(recorded["shapes"])
    rawlight.write(rawlight.Frame(mosaic, RGGB, packed_axis=0), tmp_path / "a.npy")
    (hub := MessageHub.get_instance("theirs")).update_scalar("train/loss", 1.0)
    content = dict(meta=dict(epoch=12), state_dict=state, message_hub=hub.state_dict())
    save_checkpoint(content, str(tmp_path / "epoch_12.pth"))

    options = {"input_size": (128, 96), "model.test_cfg.rpn.max_per_img": 20}
    detector = Detector(tmp_path / "epoch_12.pth", config=AODRAW, options=options)
    batch = pseudo_collate([detector.model.prepare(tmp_path / "a.npy").content])
    with torch.no_grad():
        ours = detector.model.network.test_step(batch)[0].pred_instances
    assert len(set(theirs[:, 5])) > 1
    assert torch.column_stack([ours.bboxes, ours.scores, ours.labels]).numpy() == pytest.approx(
        theirs, abs=2e-3
    )

    people = detector.find([detector.prepare(rawlight.read(tmp_path / "a.npy"))])[0].people
    assert len(people)
    assert people == pytest.approx(theirs[theirs[:, 5] == 0, :5], abs=0.01)


def test_timms_imagenet_weights_give_timms_features():
    theirs = timm.create_model("convnext_atto", conv_mlp=False, ls_init_value=0.5).eval()
    ours = ConvNeXtPyramid((2, 2, 6, 2), (40, 80, 160, 320)).eval()
    ours.load_state_dict(ours.select(theirs.state_dict()))
    images = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(
        ours(images)[3], ours.norm3(theirs.stages(theirs.stem(images))), atol=1e-4
    )


def test_the_aodraw_config_trains_and_tests_on_all_classes_and_in_low_light(cli, aodraw, tmp_path):
    thin = {"model.backbone.depths": [1, 1, 1, 1], "model.init_cfg": None, "input_size": 96}
    thin |= {"model.train_cfg.rpn_proposal.max_per_img": 4, "model.test_cfg.rpn.max_per_img": 4}
    cfg = load_config(AODRAW, thin | {"train_cfg.max_iters": 1, "val_dataloader.num_workers": 0})
    cfg.train_dataloader.update(batch_size=1, num_workers=0)
    cfg.train_dataloader.dataset.pipeline.insert(
        2, dict(type="LowLight", sensor=str(aodraw / "sensor.yaml"), prob=1)
    )
    cfg.dump(file := tmp_path / "thin.py")
    places = ("--data-root", aodraw, "--work-dir", tmp_path / "run")
    trained = cli("train", file, *places)
    assert "rider: targets" in trained.err
    assert "ignore: ignored" in trained.err
    assert "COCO's mAP over 2 classes" in trained.out
    tested = json.loads(cli("test", file, tmp_path / "run" / "final.pth", *places, "--json").out)
    assert (tested["images"], list(tested["coco_ap_percent"])) == (12, ["person", "rider"])
    fewer = cli(
        "train",
        file,
        *places,
        "--overwrite",
        *as_options({"model.roi_head.bbox_head.0.num_classes": 5}),
    )
    assert "the data has 62" in fewer.err


@pytest.mark.parametrize("extra", [[], [dict(type="Pad", size_divisor=32)]])
def test_a_model_sees_in_a_study_what_it_sees_in_a_file(trained, scenes, tmp_path, extra):
    cfg = load_config(TINY, {"input_size": (300, 200)})
    cfg.test_dataloader.dataset.pipeline[2:2] = extra
    detector = Detector(trained.folder / "final.pth", config=cfg)
    capture = SensorImages(read_annotations(scenes), "generic")[0]
    rgb = capture.recorded(0.1, capture.sensor, seed=0).developed()
    PIL.Image.fromarray(rgb).save(tmp_path / "a.png")
    ours, theirs = (detector.prepare(each).content for each in (rgb, tmp_path / "a.png"))
    assert torch.equal(ours["inputs"], theirs["inputs"])
    for key in ("ori_shape", "img_shape", "scale_factor"):
        assert ours["data_samples"].get(key) == theirs["data_samples"].get(key)


@pytest.mark.parametrize(
    "name",
    [
        "centernet/centernet_r18_8xb16-crop512-140e_coco.py",
        "ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py",
    ],
)
def test_stock_detectors_of_eighty_classes_can_be_studied(name, scenes, tmp_path):
    """One wants its image as floats, and the other cannot predict in mmdet as it comes."""
    init_default_scope("mmdet")
    cfg = load_config(Path(mmdet.__file__).parent / ".mim" / "configs" / name)
    torch.save(MODELS.build(cfg.model).state_dict(), tmp_path / "random.pth")
    detector = Detector(tmp_path / "random.pth", config=cfg)
    rgb = SensorImages(read_annotations(scenes), "generic")[0].developed()
    assert [each.people.shape[1] for each in detector.find([detector.prepare(rgb)] * 2)] == [5, 5]


def test_a_pipeline_with_a_loader_of_its_own_is_not_given_photos_in_its_place(trained, scenes):
    cfg = load_config(TINY)
    cfg.test_dataloader.dataset.pipeline[0] = dict(type="LoadImageFromFile", color_type="grayscale")
    with pytest.raises(InputError, match="sweep a Python function"):
        light.sweep(trained.folder / "final.pth", scenes, config=cfg, sensor="generic")


@pytest.mark.parametrize(
    ("meta", "settings", "label"),
    [
        (dict(dataset_meta=dict(classes=("car", "Person"))), dict(person_label=0), 1),
        (dict(CLASSES=("car", "bus", "pedestrian")), {}, 2),
        ({}, dict(test_dataloader=dict(dataset=dict(type="VOCDataset", pipeline=[]))), 14),
        (dict(dataset_meta=dict(classes=("car", "Mensch"))), dict(person_label=1), 1),
        (dict(dataset_meta=dict(classes=("car", "Mensch"))), {}, None),
        ({}, dict(person_label=20), None),
    ],
)
def test_which_label_is_people(meta, settings, label):
    config = Config(dict(model=dict(head=dict(num_classes=20)), **settings))
    if label is None:
        with pytest.raises(InputError, match="person_label=0"):
            person_label(meta, config, "model")
    else:
        assert person_label(meta, config, "model") == label


LAST = ["laptop", "mirror", "bed", "toilet", "wine_glass", "clock", "airplane"]


@pytest.mark.parametrize("extra", [[], ["cans"]])
@pytest.mark.parametrize("is_named", [True, False])
def test_the_authors_labels_are_read_whether_or_not_the_data_has_cans(tmp_path, extra, is_named):
    theirs = ("person", *LAST, "ignore")
    names = [*theirs[:3], *extra, *theirs[3:]]
    truth = read_annotations(coco(tmp_path / "a.json", [], categories=names))
    meta = dict(dataset_meta=dict(classes=theirs)) if is_named else {}
    config = Config(dict(model=dict(head=dict(num_classes=9))))
    assert labels_of(meta, config, truth, "") == dict(classes=theirs, person_label=0)


def test_labels_are_scored_by_name_and_not_by_order(tmp_path, monkeypatch, caplog):
    names, learnt = ["person", "cans", "wine_glass"], ("Wine glass", "ignore", "person", "bus")
    boxes = [box(20 * number, 0, 15, 40, category_id=number + 1) for number in range(3)]
    coco(tmp_path / "val.json", boxes, categories=names, size_wh=(64, 48))
    options = {
        "model.roi_head.bbox_head.num_classes": 4,
        "test_dataloader.dataset.all_classes": True,
    }
    cfg = load_config(TINY, options | {"test_dataloader.num_workers": 0})
    init_default_scope("mmdet")
    model = MODELS.build(cfg.model)
    content = dict(meta=dict(dataset_meta=dict(classes=learnt)), state_dict=model.state_dict())
    torch.save(content, tmp_path / "theirs.pth")

    def predict(self, inputs, samples):
        corners = torch.tensor([[x, 0, x + 15, 40.0] for x in (40, 20, 0, 20)])
        found = InstanceData(bboxes=corners, scores=torch.ones(4), labels=torch.arange(4))
        return self.add_pred_to_datasample(samples, [found])

    monkeypatch.setattr(type(model), "predict", predict)
    places = dict(data_root=tmp_path, work_dir=tmp_path / "run")
    result = run_test(cfg, tmp_path / "theirs.pth", **places).result
    assert result.coco_ap_percent == pytest.approx(dict(person=100, wine_glass=100))
    assert "no label for cans" in caplog.text


def test_low_light_spreads_people_evenly_over_the_levels_that_the_dataset_lacks(tmp_path):
    init_default_scope("mmdet")
    step = dict(type="LowLight", sensor="generic", gain_modes="fixed", darkest_e=WHITE_E / 10**1.01)
    pipeline = [dict(type="LoadUprightImage"), dict(type="LoadAnnotations"), step]
    root = write_posts(tmp_path, [255] * 2)
    dataset = DATASETS.build(
        dict(type="PedestrianDataset", data_root=root, split="val", pipeline=pipeline)
    )
    np.random.seed(0)
    greys = np.array([dataset[0]["img"][12:52, 20:36].mean() for _ in range(250)])
    decades = -np.log10(((greys / 255 + 0.055) / 1.055) ** 2.4)
    assert np.mean(greys == 255) == pytest.approx(0.2, abs=0.06)
    assert np.histogram(decades[greys < 255], 4, (0, 1.02))[0] == pytest.approx([50] * 4, abs=18)
    np.random.seed(0)
    assert dataset[0]["img"][12:52, 20:36].mean() == greys[0]


def test_a_study_is_in_float32_on_any_card_unless_told_and_says_so(
    trained, scenes, tmp_path, monkeypatch
):
    monkeypatch.setattr("widerperson.plugin.runner.precision.has_bfloat16", lambda: True)
    monkeypatch.setattr(light.runner.StudyRunner, "save", lambda *_: None)
    monkeypatch.setattr(light.sweeping.run, "person_strip", lambda *_: None)
    monkeypatch.setattr(light.sweeping.run, "sweep_page", lambda *_: None)
    settings = dict(sensor="generic", limit=1, levels_e=[9], resamples=100, work_dirs=tmp_path)
    studies = [
        light.sweep(trained.folder / "final.pth", scenes, **settings, **own)
        for own in ({}, dict(precision="auto"))
    ]
    assert [each.to_dict()["precision"] for each in studies] == ["float32", "bfloat16"]
    assert len(list(tmp_path.iterdir())) == 2
