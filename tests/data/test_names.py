import pytest

from tests.builders import release, write
from widerperson import InputError, read_annotations
from widerperson.data.names import locate


@pytest.fixture
def numbered_apart(tmp_path):
    """COCO ids that are other images' file names."""
    images = [dict(id=1, file_name="a/000002.jpg"), dict(id=2, file_name="a/000001.jpg")]
    images.append(dict(id=3, file_name="a/000077.jpg"))
    return read_annotations(write(tmp_path / "val.json", dict(images=images, annotations=[])))


def test_every_spelling_of_an_id_finds_its_image(tmp_path):
    truth = read_annotations(release(tmp_path, {"000040": [], "000041": []}))
    assert locate(["000041", 41, "41", "000041.jpg", "Images/000040.JPG"], truth, "") == [1] * 4 + [
        0
    ]


def test_integers_are_coco_ids_and_suffixes_mean_files(numbered_apart):
    assert locate([1, 2], numbered_apart, "") == [0, 1]
    assert locate(["000001.jpg", "000002.jpg"], numbered_apart, "") == [1, 0]


def test_all_names_are_read_the_same_way(numbered_apart):
    assert locate(["000001", "000077"], numbered_apart, "") == [1, 2]
    assert locate(["1", "3"], numbered_apart, "") == [0, 2]


def test_a_name_that_could_be_two_images_is_refused(numbered_apart):
    with pytest.raises(InputError, match="'000001' is ambiguous"):
        locate(["000001"], numbered_apart, "")


@pytest.mark.parametrize("name", [77, "000003.jpg", "other", "train/000001.jpg"])
def test_an_image_outside_the_split_is_refused(numbered_apart, name):
    with pytest.raises(InputError, match=f"{name!r}.*another split"):
        locate([name], numbered_apart, "")
