"""`Detector` takes any model, and any kind of image."""

import json
import sys

import numpy as np
import PIL.Image
import pytest
import torch
import transformers

from tests.builders import TINY, write
from widerperson import InputError, SetupError, evaluate
from widerperson.data.images import read_rgb
from widerperson.experiments import Detector, light

DETR = "hf:facebook/detr-resnet-50"


@pytest.fixture(scope="module")
def detector(trained):
    return Detector(trained.folder / "final.pth")


@pytest.fixture
def file(scenes):
    return scenes / "Images" / "val_0000.jpg"


def test_every_kind_of_image_gives_the_boxes_of_its_file(detector, file):
    rgb, exif = read_rgb(file), PIL.Image.Exif()
    assert rgb.max() == 255
    turned = PIL.Image.fromarray(rgb).rotate(90, expand=True)
    exif[0x0112] = 6
    turned.info["exif"] = exif.tobytes()
    tensor = torch.from_numpy(rgb)
    kinds = [str(file), PIL.Image.open(file), turned, rgb, rgb / 255, rgb.astype(np.float32)]
    kinds += [np.dstack([rgb, rgb[..., 0]]), tensor, tensor.permute(2, 0, 1) / 255]
    kinds += [np.where(rgb == 255, 270.0, rgb)]
    wanted = detector(file)
    assert len(wanted)
    for found in [*map(detector, kinds), *detector(tensor.permute(2, 0, 1).expand(2, -1, -1, -1))]:
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("image", "cause"),
    [(np.zeros((8, 8, 5)), "shape"), (np.full((8, 8, 3), -1.0), "normalised"), (7, "found int")],
)
def test_what_is_no_image_is_refused(detector, image, cause):
    with pytest.raises(InputError, match=cause):
        detector(image)


def test_a_batch_of_several_shapes_gives_each_image_its_own_boxes(detector, file, monkeypatch):
    rgb = read_rgb(file)
    images = [rgb, rgb[:, :200], rgb[::-1], rgb[:1], rgb[:, 9:209], rgb[:, ::-1]]
    alone = list(map(detector, images))
    monkeypatch.setattr(detector, "batch_size", 5)
    for found, wanted in zip(detector(images), alone, strict=True):
        np.testing.assert_allclose(found, wanted, atol=0.02)
    assert detector([]) == []


def test_input_size_and_device_are_taken_or_refused(trained, file, caplog):
    small = Detector(final := trained.folder / "final.pth", input_size=128, device="cpu")
    assert small.model.prepare(read_rgb(file)).shape == (96, 128)
    assert not caplog.text
    with pytest.raises(InputError, match="device cuda:99 cannot be used"):
        Detector(final, device="cuda:99")


def test_a_bare_checkpoint_takes_its_config(cli, trained, detector, file, tmp_path):
    torch.save(detector.model.network.state_dict(), bare := tmp_path / "bare.pth")
    assert "--config" in cli("detect", bare, file, "--out", tmp_path / "out").err
    assert cli("detect", bare, file, "--out", tmp_path / "out", "--config", TINY).code == 0
    assert len(json.loads((tmp_path / "out/detections.json").read_text())) == len(detector(file))


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(SetupError, match=r"pip install 'widerperson\[hf\]'"):
        Detector(DETR)


def random_model(folder, kind="RTDetr", labels=("car", "Person")):
    """A small one of an architecture whose trained weights the tests do not download."""
    stages = dict(out_indices=[2, 3, 4], depths=[1] * 4, hidden_sizes=[8] * 4, embedding_size=8)
    settings = getattr(transformers, f"{kind}Config")(
        backbone_config=transformers.RTDetrResNetConfig(**stages),
        encoder_in_channels=[8] * 3,
        decoder_layers=2,
        num_queries=30,
        id2label=dict(enumerate(labels)),
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(settings)
    for name, bias in model.named_parameters():  # so that it finds its second class
        if "class_embed" in name and name.endswith("bias"):
            bias.data = torch.tensor([-5.0, 0])
    model.save_pretrained(folder)
    transformers.RTDetrImageProcessor(size=dict(height=96, width=96)).save_pretrained(folder)
    return f"hf:{folder}"


class TestHuggingFace:
    @pytest.mark.parametrize("kind", ["RTDetr", "DFine"])
    def test_people_are_those_that_transformers_labels_so(self, kind, file, tmp_path, caplog):
        found = Detector(random_model(tmp_path, kind))(file)
        theirs = transformers.pipeline("object-detection", str(tmp_path))(str(file), threshold=0.01)
        scores = sorted(
            (each["score"] for each in theirs if each["label"] == "Person"), reverse=True
        )
        assert len(scores)
        assert found[:, 4] == pytest.approx(scores, abs=1e-4)
        assert "cap of 30 boxes" in caplog.text

    def test_other_classes_are_left_out(self, file, tmp_path):
        assert not len(Detector(random_model(tmp_path, labels=("person", "car")))(file))

    def test_it_is_tested_and_swept_with_no_config(self, cli, scenes, tmp_path):
        model = random_model(tmp_path / "tiny")
        places = ("--data-root", scenes, "--work-dir", tmp_path)
        printed = json.loads(cli("test", model, *places, "--input-size", 128, "--json").out)
        assert printed == evaluate(scenes, tmp_path / "test_val" / "submission.zip").to_dict()
        settings = dict(sensor="generic", limit=1, levels_e=[10, 100], work_dir=tmp_path / "light")
        assert light.sweep(model, scenes, whole_image=True, **settings).curves

    def test_one_with_no_label_for_people_is_refused(self, tmp_path):
        with pytest.raises(InputError, match=r"no label named person .* cat, dog"):
            Detector(random_model(tmp_path, labels=("cat", "dog")))

    def test_a_backbone_alone_is_no_detector(self, tmp_path):
        model = random_model(tmp_path)
        transformers.AutoModel.from_pretrained(tmp_path).save_pretrained(tmp_path)
        with pytest.raises(InputError, match="no trained detector"):
            Detector(model)

    def test_code_that_comes_with_a_model_is_never_run(self, tmp_path):
        write(tmp_path / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
        classes = dict(AutoConfig="own.Config", AutoModelForObjectDetection="own.Model")
        write(tmp_path / "config.json", dict(model_type="own", auto_map=classes))
        with pytest.raises(InputError, match="code of its own"):
            Detector(f"hf:{tmp_path}")
        assert not (tmp_path / "ran").exists()

    @pytest.mark.slow
    def test_detr_finds_on_a_real_crowd_what_transformers_found(self, reference):
        truth = json.loads((reference / "crowds" / "val.json").read_text())["images"][0]
        saved = json.loads((reference / "crowds" / "detr_r50_coco.json").read_text())
        theirs = sorted(
            (row["score"] for row in saved if row["image_id"] == truth["id"]), reverse=True
        )
        found = Detector(DETR)(reference / "crowds" / truth["file_name"])
        assert found[:10, 4] == pytest.approx(theirs[:10], abs=0.02)
