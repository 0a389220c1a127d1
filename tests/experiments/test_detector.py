"""`Detector` takes any model, and any kind of image."""

import json
import sys

import numpy as np
import PIL.Image
import pytest
import torch

from tests.builders import TINY
from widerperson import InputError, SetupError
from widerperson.data.images import read_rgb
from widerperson.experiments import Detector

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
    [(np.zeros((8, 8, 5)), "shape"), (np.full((8, 8, 3), -1.0), "levels"), (7, "found int")],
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


def test_a_panorama_says_how_tall_a_person_must_be(detector, file, caplog):
    detector(file)
    assert "tall" not in caplog.text
    detector(np.zeros((540, 7680, 3), np.uint8))  # which is shrunk 30 times, to 256 px wide
    assert "must be about 600 px tall to be found" in caplog.text
