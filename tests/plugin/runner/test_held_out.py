"""No model is scored on an image that it was trained on."""

import shutil

import numpy as np
import PIL.Image
import pytest

from tests.builders import counted, write

ONE_STEP = {"train_cfg.max_iters": 1}


@pytest.fixture
def data(scenes, tmp_path):
    return shutil.copytree(scenes, tmp_path / "data")


def copy(data, source, name, zoom=None):
    image, boxes = data / "Images" / f"{source}.jpg", data / "Annotations" / f"{source}.jpg.txt"
    rows = np.loadtxt(boxes, skiprows=1) * [1, *[zoom or 1] * 4]
    write(boxes.with_name(f"{name}.jpg.txt"), counted(rows.round().astype(int)))
    if not zoom:
        return shutil.copy(image, image.with_stem(name))
    with PIL.Image.open(image) as picture:
        size_wh = [round(zoom * side) for side in picture.size]
        return picture.resize(size_wh).save(image.with_stem(name), quality=60)


def test_an_image_that_is_listed_in_both_splits_is_refused(train, data):
    write(data / "train.txt", (data / "train.txt").read_text() + "val_0001\n")
    done = train(data_root=data)
    assert done.code == 1
    assert "1 of its 3 images (val_0001.jpg) are also training images" in done.err


def test_a_link_to_a_validation_image_is_that_image(train, data):
    (link := data / "Images" / "train_0000.jpg").unlink()
    link.symlink_to("val_0000.jpg")
    assert "are also training images" in train(data_root=data).err


def test_copies_of_validation_images_are_not_trained_on(train, data):
    copy(data, "val_0000", "train_0000")
    copy(data, "val_0001", "train_0001", zoom=0.75)
    # The same boxes on another picture are no copy.
    shutil.copy(data / "Annotations/val_0002.jpg.txt", data / "Annotations/train_0002.jpg.txt")
    done = train(data_root=data, options=ONE_STEP)
    assert "2 of its images (train_0000.jpg, train_0001.jpg) are copies" in done.err
    assert "Training on 4 images" in done.err
    assert "3 images" in done.out


def test_with_nothing_but_copies_to_train_on_there_is_no_score(train, data, tmp_path):
    copy(data, "val_0000", "train_0000")
    write(data / "train.txt", "train_0000\n")
    done = train(data_root=data, options=ONE_STEP)
    assert (done.code, done.out, "there is no score" in done.err) == (0, "", True)
    assert not (tmp_path / "run" / "result.json").exists()
