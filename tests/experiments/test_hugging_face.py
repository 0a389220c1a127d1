"""Hugging Face models, with random weights where the trained ones are not downloaded."""

import json

import numpy as np
import pytest
import torch
import transformers

from tests.builders import figures, write
from widerperson import InputError, evaluate
from widerperson.experiments import Detector, light

DETR = "hf:facebook/detr-resnet-50"
SQUARE = dict(size=dict(height=96, width=96))
FITTED = dict(size=dict(shortest_edge=128, longest_edge=256))
PADDED = dict(size=dict(max_height=96, max_width=96), pad_size=SQUARE["size"], do_pad=True)


@pytest.fixture
def file(scenes):
    return scenes / "Images" / "val_0000.jpg"


def architecture(kind):
    stages = dict(out_indices=[2, 3, 4], depths=[1] * 4, hidden_sizes=[8] * 4, embedding_size=8)
    vit = dict(hidden_size=24, num_hidden_layers=2, num_attention_heads=2, out_indices=[1, 2])
    if kind == "LwDetr":
        backbone = transformers.LwDetrViTConfig(**vit, window_block_indices=[0])
        return dict(backbone_config=backbone, projector_scale_factors=[1.0], group_detr=1)
    if kind == "RfDetr":
        return dict(backbone_config=transformers.RfDetrDinov2Config(**vit), group_detr=1)
    if kind == "Yolos":
        return dict(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)
    if kind == "Detr":
        return dict(backbone_config=transformers.ResNetConfig(**stages), encoder_layers=1)
    return dict(
        backbone_config=transformers.RTDetrResNetConfig(**stages), encoder_in_channels=[8] * 3
    )


def random_model(folder, kind="RTDetr", labels=("car", "Person"), processing=SQUARE, **changes):
    settings = dict(decoder_layers=2, num_queries=30, id2label=dict(enumerate(labels))) | changes
    settings = getattr(transformers, f"{kind}Config")(**architecture(kind), **settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(settings)
    for name, bias in model.named_parameters():  # so that it finds its second class
        if "class_embed" in name and name.endswith("bias"):
            bias.data = torch.tensor([-5.0, 0])
    model.save_pretrained(folder)
    usual = "DeformableDetr" if kind == "LwDetr" else "RTDetr"
    processor = f"{kind if kind in ('Detr', 'RfDetr', 'Yolos') else usual}ImageProcessor"
    getattr(transformers, processor)(**processing).save_pretrained(folder)
    return f"hf:{folder}"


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
