"""Hugging Face models, with random weights where the trained ones are not downloaded."""

import json

import numpy as np
import pytest
import transformers

from tests.builders import figures, write
from tests.experiments.random_detectors import FITTED, PADDED, random_model
from widerperson import InputError, evaluate
from widerperson.experiments import Detector, light

DETR = "hf:facebook/detr-resnet-50"


@pytest.fixture
def file(scenes):
    return scenes / "Images" / "val_0000.jpg"


@pytest.mark.parametrize("input_size", [None, 160])
@pytest.mark.parametrize("size_hw", [(360, 640), (640, 400)])
@pytest.mark.parametrize("kind", ["Detr", "RTDetr", "Yolos"])
def test_a_model_that_pads_gives_the_box_that_it_was_taught(kind, size_hw, input_size, tmp_path):
    detector = Detector(random_model(tmp_path, kind, processing=PADDED), input_size=input_size)
    rgb = np.zeros((*size_hw, 3), np.uint8)
    person = dict(bbox=[300, 150, 80, 200], category_id=1, area=1)
    teacher = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    [taught] = teacher(rgb, annotations=dict(image_id=1, annotations=[person]))["labels"]

    def answer(network, inputs, outputs):
        outputs.pred_boxes[:] = taught["boxes"]
        outputs.logits[..., 1] = 20

    detector.model.network.register_forward_hook(answer)
    assert detector(rgb)[0, :4] == pytest.approx([300, 150, 380, 350], abs=0.5)


@pytest.mark.parametrize(
    ("kind", "changes", "asked", "taken"),
    [
        ("RTDetr", dict(anchor_image_size=[96, 96]), (1400, 800), (1408, 800)),
        ("DFine", {}, (350, 200), (352, 192)),
        ("DFine", dict(num_queries=300), (64, 64), (128, 128)),
        ("Deimv2", {}, (350, 200), (352, 192)),
        ("LwDetr", {}, (350, 200), (320, 192)),
        ("LwDetr", dict(num_queries=300), (350, 200), (384, 256)),
        ("RfDetr", {}, (350, 200), (280, 280)),
    ],
)
def test_the_input_size_is_the_nearest_that_the_model_takes(
    kind, changes, asked, taken, file, tmp_path
):
    detector = Detector(random_model(tmp_path, kind, **changes), input_size=asked)
    assert detector.input_size == taken
    assert len(detector(file))


@pytest.mark.parametrize("kind", ["Detr", "Yolos", "RTDetr", "LwDetr", "RfDetr"])
def test_a_model_that_keeps_the_ratio_takes_any_shape(kind, tmp_path):
    detector = Detector(random_model(tmp_path, kind, processing=FITTED))
    for height, width in [(1, 3000), (3000, 1), (1, 1), (3, 3), (40, 3000), (64, 1000), (333, 77)]:
        found = detector(np.zeros((height, width, 3), np.uint8))
        assert (found[:, :4] <= [width, height] * 2).all()


@pytest.mark.parametrize("kind", ["RTDetr", "DFine"])
def test_people_are_those_that_transformers_labels_so(kind, file, tmp_path, caplog):
    found = Detector(random_model(tmp_path, kind))(file)
    theirs = transformers.pipeline("object-detection", str(tmp_path))(str(file), threshold=0.01)
    scores = sorted((each["score"] for each in theirs if each["label"] == "Person"), reverse=True)
    assert len(scores)
    assert found[:, 4] == pytest.approx(scores, abs=1e-4)
    assert "cap of 30 boxes" in caplog.text


def test_other_classes_are_left_out(file, tmp_path):
    assert not len(Detector(random_model(tmp_path, labels=("person", "car")))(file))


def test_it_is_tested_and_swept_with_no_config(cli, scenes, tmp_path):
    model = random_model(tmp_path / "tiny")
    places = ("--data-root", scenes, "--work-dir", tmp_path)
    printed = json.loads(cli("test", model, *places, "--input-size", 128, "--json").out)
    assert figures(printed) == figures(evaluate(scenes, tmp_path / "test_val" / "submission.zip"))
    settings = dict(sensor="generic", limit=1, levels_e=[10, 100], work_dir=tmp_path / "light")
    assert light.sweep(model, scenes, whole_image=True, **settings).curves


def test_one_with_no_label_for_people_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no label named person .* cat, dog"):
        Detector(random_model(tmp_path, labels=("cat", "dog")))


def test_a_backbone_alone_is_no_detector(tmp_path):
    model = random_model(tmp_path)
    transformers.AutoModel.from_pretrained(tmp_path).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained detector"):
        Detector(model)


def test_code_that_comes_with_a_model_is_never_run(tmp_path):
    write(tmp_path / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = dict(AutoConfig="own.Config", AutoModelForObjectDetection="own.Model")
    write(tmp_path / "config.json", dict(model_type="own", auto_map=classes))
    with pytest.raises(InputError, match="code of its own"):
        Detector(f"hf:{tmp_path}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_detr_finds_on_a_real_crowd_what_transformers_found(reference):
    truth = json.loads((reference / "crowds" / "val.json").read_text())["images"][0]
    saved = json.loads((reference / "crowds" / "detr_r50_coco.json").read_text())
    theirs = sorted((row["score"] for row in saved if row["image_id"] == truth["id"]), reverse=True)
    found = Detector(DETR)(reference / "crowds" / truth["file_name"])
    assert found[:10, 4] == pytest.approx(theirs[:10], abs=0.02)
