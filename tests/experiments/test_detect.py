import copy

import numpy as np
import PIL.Image
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.registry import init_default_scope

from tests.builders import photo, write
from tests.configs.distinct import NETWORKS, thinned
from widerperson import InputError, read_detections
from widerperson.data.images import read_rgb
from widerperson.experiments import Detector, detection, load_config
from widerperson.plugin.runner.checkpoints import describe, write_checkpoint
from widerperson.plugin.runner.resolving import resolve
from widerperson.report.pictures import save_picture


@pytest.fixture
def final(trained):
    return trained.folder / "final.pth"


def test_a_checkpoint_alone_finds_what_validation_found(cli, final, trained, scenes, tmp_path):
    assert cli("detect", final, scenes / "Images" / "val_0001.jpg", "--out", tmp_path).code == 0
    found = read_detections(tmp_path / "detections.json").by_image()["val_0001.jpg"]
    np.testing.assert_allclose(found, trained.detections.by_image()["val_0001"], atol=1e-6)
    assert read_rgb(tmp_path / "pictures" / "val_0001.jpg").shape == (384, 512, 3)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_shipped_model_is_rebuilt_from_its_checkpoint_alone(name, tmp_path):
    init_default_scope("mmdet")
    changes = {"input_size": 64} | (
        {} if "retina" in name else {"model.test_cfg.rpn.max_per_img": 2}
    )
    config = load_config(name, changes | thinned(name), data_root="unused")
    config = resolve(config)
    weights = MODELS.build(copy.deepcopy(config.model)).state_dict()
    write_checkpoint(dict(meta=describe(config), state_dict=weights), tmp_path / "final.pth")
    detector = Detector(tmp_path / "final.pth")
    (tmp_path / "final.pth").unlink()  # up to half a gigabyte
    np.save(mosaic := tmp_path / "1.npy", np.full((4, 16, 16), 600.0))
    assert detector(mosaic if "raw" in name else photo(tmp_path / "1.jpg")).shape[1] == 5


def test_a_turned_photo_gives_the_boxes_of_the_upright_one(final, scenes, tmp_path):
    upright, exif = PIL.Image.open(scenes / "Images" / "val_0000.jpg"), PIL.Image.Exif()
    exif[0x0112] = 6
    upright.save(tmp_path / "upright.png")
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    detector = Detector(final)
    np.testing.assert_array_equal(*(detector(tmp_path / f"{n}.png") for n in ("upright", "turned")))


def test_names_stay_apart_and_no_photo_is_overwritten(cli, final, tmp_path):
    names = ["a/1.jpg", "a/1.png", "b/1.JPG"]
    originals = {name: photo(tmp_path / name).read_bytes() for name in names}
    write(tmp_path / "a" / "._1.jpg", "junk")
    write(tmp_path / "b" / "2.HEIC", "junk")
    assert "skipped 2.HEIC" in cli("detect", final, tmp_path, "--out", tmp_path).err
    assert "--overwrite" in cli("detect", final, tmp_path, "--out", tmp_path).err
    assert cli("detect", final, tmp_path, "--out", tmp_path, "--overwrite").code == 0
    assert list(read_detections(tmp_path / "detections.json").image_ids) == names
    assert len(list(tmp_path.glob("pictures/*/*.jpg"))) == 3
    assert originals == {name: (tmp_path / name).read_bytes() for name in names}
    done = cli("detect", final, tmp_path / "pictures", "--out", tmp_path, "--overwrite")
    assert "where the pictures are written" in done.err


def test_a_bad_photo_is_refused_before_anything_is_written(cli, final, tmp_path):
    photo(tmp_path / "1.jpg")
    write(tmp_path / "2.jpg", "junk")
    assert "2.jpg: cannot be read" in cli("detect", final, tmp_path, "--out", tmp_path / "out").err
    assert not (tmp_path / "out").exists()


@pytest.fixture
def detect(cli, final, tmp_path):
    """The command, from `tmp_path / "in"`, which has three photos, to `tmp_path / "out"`."""
    for number in range(3):
        photo(tmp_path / "in" / f"{number}.jpg", (64 + number, 48))
    return lambda *flags: cli("detect", final, tmp_path / "in", "--out", tmp_path / "out", *flags)


def pictures(tmp_path):
    return sorted(path.name for path in tmp_path.glob("out/pictures/*"))


def test_overwriting_replaces_its_own_pictures_and_no_photo(detect, tmp_path):
    assert detect().code == 0
    (tmp_path / "in" / "2.jpg").unlink()
    photo(tmp_path / "out" / "pictures" / "mine.jpg")
    assert detect("--overwrite").code == 0
    assert pictures(tmp_path) == ["0.jpg", "1.jpg", "mine.jpg"]
    mine = photo(tmp_path / "out" / "pictures" / "1.jpg").read_bytes()
    assert "1.jpg: `detect` did not write this" in detect("--overwrite").err
    assert (tmp_path / "out" / "pictures" / "1.jpg").read_bytes() == mine


def test_each_photo_has_a_picture_of_its_own_and_a_strip_has_no_people(detect, tmp_path):
    photo(tmp_path / "in" / "base.png", (600, 1))
    photo(tmp_path / "in" / "base.png.jpg", (1, 600))
    photo(tmp_path / "in" / "long.png", (70_000, 1))
    assert "Images: 6" in detect().out
    shapes = [read_rgb(tmp_path / "out/pictures" / n).shape[:2] for n in pictures(tmp_path)[3:]]
    assert shapes == [(600, 1), (1, 600), (1, 65_500)]
    assert len(read_detections(tmp_path / "out" / "detections.json").image_ids) == 3


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), InputError("2.jpg: is damaged.")])
def test_a_stop_keeps_the_work_and_the_same_command_goes_on(detect, tmp_path, monkeypatch, stop):
    def read_two(path, levels):
        if path.name == "2.jpg":
            raise stop
        return read_rgb(path)

    monkeypatch.setattr(detection, "read_rgb", read_two)
    assert "Stopped after 2 of 3 images" in detect().err
    unfinished = read_detections(tmp_path / "out" / "detections.unfinished.json")
    assert unfinished.image_ids == ("0.jpg", "1.jpg")
    assert not (tmp_path / "out" / "detections.json").exists()

    monkeypatch.undo()
    seen = []
    monkeypatch.setattr(
        detection, "read_rgb", lambda path, _: seen.append(path.name) or read_rgb(path)
    )
    assert (detect().code, seen) == (0, ["2.jpg"])
    [file] = tmp_path.glob("out/*.json")
    resumed = file.read_bytes()
    assert (detect("--overwrite").code, file.read_bytes()) == (0, resumed)


def test_a_photo_that_fails_only_when_it_is_decoded_whole_can_be_skipped(detect, tmp_path):
    write(tmp_path / "in" / "1.jpg", (tmp_path / "in" / "1.jpg").read_bytes()[:900])
    assert "Skipped" in detect("--skip-unreadable").err
    assert read_detections(tmp_path / "out" / "detections.json").image_ids == ("0.jpg", "2.jpg")


def test_crowdhumans_format_has_the_same_boxes_and_each_images_size(detect, tmp_path):
    assert detect().code == 0
    as_coco = read_detections(file := tmp_path / "out" / "detections.json")
    assert detect("--to", "crowdhuman", "--overwrite").code == 0
    found = read_detections(file)
    assert found.sizes_wh == {"0": (64, 48), "1": (65, 48), "2": (66, 48)}
    assert found.boxes_xyxy == pytest.approx(as_coco.boxes_xyxy)
    photo(tmp_path / "in" / "0.png")
    assert "would have one ID" in detect("--to", "crowdhuman", "--overwrite").err


def test_thermal_frames_are_refused_until_their_levels_are_given(final, scenes, tmp_path):
    grey = np.asarray(PIL.Image.open(scenes / "Images" / "val_0000.jpg").convert("L"))
    PIL.Image.fromarray(29_003 + 6 * grey.astype(np.uint16)).save(file := tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a\.png: .* --pixel-levels 29\d+,30\d+ "):
        detection.detect(final, file, tmp_path / "out")
    found = detection.detect(final, file, tmp_path / "out", levels=(29_000, 30_535))
    assert len(found.scores)
    np.testing.assert_allclose(found.by_image()["a.png"], Detector(final)(grey), atol=1e-6)


def test_a_panorama_is_told_how_tall_a_person_must_be(detect, tmp_path):
    photo(tmp_path / "in" / "wide.jpg", (7680, 540))
    assert "540 px high was shrunk so far that a person" in detect().err


def test_a_checkpoint_cannot_name_a_function_to_call(cli, final, tmp_path):
    saved = torch.load(final)
    saved["meta"]["model"]["backbone"] = dict(type="os.mkdir", path=str(tmp_path / "ran"))
    torch.save(saved, tmp_path / "odd.pth")
    done = cli("detect", tmp_path / "odd.pth", photo(tmp_path / "1.jpg"), "--out", tmp_path)
    assert "not a registered part" in done.err
    assert not (tmp_path / "ran").exists()


def test_only_confident_boxes_are_drawn(tmp_path):
    rows = np.array([[10, 20, 40, 90, 0.9], [60, 20, 90, 90, 0.4]])
    save_picture(tmp_path / "out.jpg", np.zeros((100, 100, 3), np.uint8), rows, 0.5)
    green = read_rgb(tmp_path / "out.jpg")[50, :, 1] > 128
    assert np.flatnonzero(green).tolist() == [10, 11, 39, 40]
