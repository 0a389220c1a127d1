import numpy as np
import pytest

from tests.builders import citypersons, photo, write
from widerperson import InputError, read_annotations
from widerperson.data import Role

FIRST, SECOND = "lindau_000000_000019_leftImg8bit.png", "aachen_000001_000019_leftImg8bit.png"
PEDESTRIAN, RIDER = (
    (1, 200, 10, 100, 250, 24000, 200, 10, 50, 250),
    (2, 0, 0, 9, 20, 0, 0, 0, 9, 20),
)


def test_eight_bit_rows_do_not_overflow_and_ids_count_from_1(tmp_path):
    rows = {FIRST: [], SECOND: [(*PEDESTRIAN[:5], 0, *PEDESTRIAN[6:]), RIDER]}
    truth = read_annotations(citypersons(tmp_path / "anno_val.mat", rows, np.uint8))
    assert [image.id for image in truth.images] == [1, 2]
    assert truth.boxes_xyxy[0].tolist() == [200, 10, 300, 260]
    assert (truth.image_index.tolist(), truth.visibility.tolist()) == ([1, 1], [0.5, 1])
    assert truth.roles.tolist() == [Role.PERSON, Role.IGNORE]


@pytest.mark.parametrize("folder", [".", "annotations"])
def test_the_folder_finds_its_split_and_its_images(tmp_path, folder):
    file = citypersons(tmp_path / folder / "anno_val.mat", {FIRST: [PEDESTRIAN]})
    picture = photo(tmp_path / "leftImg8bit" / "val" / "lindau" / FIRST)
    as_json = write(file.with_name("val_gt.json"), dict(images=[dict(id=1, im_name=FIRST)]))
    for path in (tmp_path, file, as_json):
        truth = read_annotations(path)
        assert (truth.image_path(truth.images[0]), truth.split) == (picture, "val")
    assert read_annotations(tmp_path).format == "citypersons"


def test_images_beside_the_json_are_still_found(tmp_path):
    picture = photo(tmp_path / FIRST)
    truth = read_annotations(write(tmp_path / "val.json", dict(images=[dict(id=1, im_name=FIRST)])))
    assert truth.image_path(truth.images[0]) == picture


@pytest.mark.parametrize("inner", ["", "leftImg8bit", "leftImg8bit/val"])
def test_images_can_lie_elsewhere(tmp_path, inner):
    file = citypersons(tmp_path / "labels" / "anno_val.mat", {FIRST: [PEDESTRIAN]})
    picture = photo(tmp_path / "pixels" / "leftImg8bit" / "val" / "lindau" / FIRST)
    truth = read_annotations(file, images=tmp_path / "pixels" / inner)
    assert truth.image_path(truth.images[0]) == picture
    with pytest.raises(InputError, match="holds no image"):
        read_annotations(file, images=tmp_path / "labels")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(7, *RIDER[1:])], "the class is 7"),
        ([RIDER[:5]], "is not CityPersons' annotations"),
        ([(1, 0, 0, -4, *RIDER[4:])], "negative size"),
    ],
)
def test_bad_rows_name_the_cause(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_annotations(citypersons(tmp_path / "anno_val.mat", {FIRST: rows}, np.int16))


def test_every_truncation_is_refused_with_a_message(tmp_path):
    file = citypersons(tmp_path / "anno_val.mat", {FIRST: [PEDESTRIAN], SECOND: [RIDER]})
    whole = file.read_bytes()
    for length in range(0, len(whole) - 8, 23):
        with pytest.raises(InputError, match="is damaged"):
            read_annotations(write(file, whole[:length]))


def test_the_mat_and_the_json_of_the_release_agree(reference):
    mat, json = (
        read_annotations(reference / "citypersons" / n) for n in ("anno_val.mat", "val_gt.json")
    )
    assert (mat.images, mat.sha256()) == (json.images, json.sha256())
    for column in ("image_index", "boxes_xyxy", "roles", "visibility"):
        np.testing.assert_allclose(getattr(mat, column), getattr(json, column), atol=1e-9)
