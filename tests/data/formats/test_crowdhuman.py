import json

import pytest

from tests.builders import write
from widerperson import Detections, InputError, read_annotations, read_detections
from widerperson.data import Role
from widerperson.data.formats.crowdhuman import write_dtboxes

PERSON = dict(tag="person", fbox=[-10, 0, 40, 100], vbox=[0, 0, 30, 50], extra=dict(ignore=0))


def line(name, *boxes):
    return json.dumps(dict(ID=name, gtboxes=boxes))


def test_the_full_box_counts_and_masks_and_flags_are_ignored(tmp_path):
    boxes = PERSON, PERSON | dict(extra=dict(ignore=1)), dict(tag="mask", fbox=[0, 0, 5, 5])
    write(tmp_path / "annotation_val.odgt", f"\ufeff{line('1,a', *boxes)}\r\n\r\n{line('1,b')}")
    truth = read_annotations(tmp_path)
    assert truth.image_path(truth.images[1]) == tmp_path / "Images" / "1,b.jpg"
    assert (truth.boxes_xyxy[0].tolist(), truth.visibility[0]) == ([-10, 0, 30, 100], 0.375)
    assert truth.roles.tolist() == [Role.PERSON, Role.IGNORE, Role.IGNORE]
    assert [truth.class_names[c] for c in truth.class_ids] == ["person", "person", "mask"]


def test_images_can_lie_beside_the_folder_of_annotations(tmp_path):
    write(tmp_path / "annotations" / "annotation_val.odgt", line("a"))
    picture, truth = write(tmp_path / "Images" / "a.jpg", ""), read_annotations(tmp_path)
    assert truth.image_path(truth.images[0]) == picture


def test_a_tags_case_is_nothing_and_a_strange_tag_is_pointed_out(tmp_path, caplog):
    boxes = PERSON | dict(tag="Person"), PERSON | dict(tag="human")
    truth = read_annotations(write(tmp_path / "val.odgt", line("a", *boxes)))
    assert truth.roles.tolist() == [Role.PERSON, Role.IGNORE]
    assert "tagged human" in caplog.text


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"ID": "b", ', "line 2, column 13: not valid JSON"),
        ("[]", "line 2: expected an object"),
        ('{"ID": "b", "dtboxes": []}', "line 2: holds detections"),
        (line("b", dict(tag="person")), r'line 2, gtboxes\[0\]: "fbox" must be four'),
        (line("b", PERSON | dict(extra=3)), '"extra" must be an object'),
        (line("a"), "several images have the id a"),
    ],
)
def test_a_bad_line_is_named(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        read_annotations(write(tmp_path / "val.odgt", f"{line('a')}\n{second}"))


def test_a_real_line(reference):
    truth = read_annotations(reference / "crowdhuman_sample.odgt")
    assert truth.roles.tolist() == [Role.PERSON] * 6 + [Role.IGNORE]
    assert truth.boxes_xyxy[0].tolist() == [1330, 317, 1748, 1655]


def test_coco_results_with_an_id_of_their_own_are_not_dtboxes(tmp_path):
    row = dict(ID=7, image_id=1, category_id=1, bbox=[1, 2, 3, 4], score=0.5)
    assert read_detections(write(tmp_path / "found.json", [row])).image_ids == (1,)


def test_two_images_that_would_share_an_id_are_not_written(tmp_path):
    found = Detections.from_images({"a/x.jpg": [], "b/x.jpg": []})
    with pytest.raises(InputError, match="two images have one name"):
        write_dtboxes(found, tmp_path / "found.json")
