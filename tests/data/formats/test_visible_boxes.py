"""The box round a person's visible part, from each format that has one and through `convert`."""

import json

import numpy as np
import pytest

from tests.builders import box, coco, vbb, write
from widerperson import InputError, convert, read_annotations

UNKNOWN = [np.nan] * 4


def assert_read_and_kept(source, expected, tmp_path):
    convert(source, tmp_path / "converted.json", "coco")
    for path in (source, tmp_path / "converted.json"):
        np.testing.assert_array_equal(read_annotations(path).visible_xyxy, expected)


def test_citypersons_as_coco_has_the_released_visible_box_of_everyone(reference, tmp_path):
    convert(reference / "citypersons" / "anno_val.mat", tmp_path / "val.json", "coco")
    ours, released = (
        [(each["image_id"], each["bbox"], each["vis_bbox"]) for each in content["annotations"]]
        for path in (tmp_path / "val.json", reference / "citypersons" / "val_gt.json")
        for content in [json.loads(path.read_text())]
    )
    assert len(released) == 5795
    assert ours == released


def test_coco(tmp_path):
    boxes = [box(0, 0, 20, 50, vis_ratio=1), box(5, 5, 20, 50, vis_bbox=[5, 6, 10, 20])]
    file = coco(tmp_path / "val.json", boxes)
    assert_read_and_kept(file, [UNKNOWN, [5, 6, 15, 26]], tmp_path)
    second = read_annotations(file).of_rows(np.array([False, True]))
    assert second.visible_xyxy.tolist() == [[5, 6, 15, 26]]


def test_crowdhuman(tmp_path):
    whole = dict(tag="person", fbox=[-9, 0, 30, 80])
    line = dict(ID="a", gtboxes=[whole | dict(vbox=[0, 1, 21, 40]), whole])
    file = write(tmp_path / "annotation_val.odgt", line)
    assert_read_and_kept(file, [[0, 1, 21, 41], UNKNOWN], tmp_path)


@pytest.mark.parametrize("is_text", [False, True])
def test_caltech_whole_partly_hidden_and_hidden_with_no_box_drawn(is_text, tmp_path):
    whole, folder = (10, 20, 30, 80), tmp_path / "Caltech"
    if is_text:
        parts = ["0 0 0 0 0", "1 10 20 30 40", "1 10 20 30 80"]
        rows = [f"person 10 20 30 80 {part} 0 0" for part in parts]
        write(folder / "set06_V000_I00029.txt", "\n".join(["% bbGt version=3", *rows]))
    else:
        people = [("person", whole), ("person", whole, (10, 20, 30, 40)), ("person", whole, whole)]
        vbb(folder / "annotations" / "set06" / "V000.vbb", {29: people})
    assert_read_and_kept(folder, [[10, 20, 40, 100], [10, 20, 40, 60], UNKNOWN], tmp_path)


@pytest.mark.parametrize("wrong", [[0, 0, -5, 9], [1, 2, 3], "left"])
def test_a_wrong_one_is_named(wrong, tmp_path):
    boxes = [box(0, 0, 20, 50, vis_ratio=1), box(0, 0, 20, 50, vis_ratio=1, vis_bbox=wrong)]
    with pytest.raises(InputError, match=r'annotations\[1\]: "vis_bbox" must be'):
        read_annotations(coco(tmp_path / "val.json", boxes))


def test_a_coco_file_can_say_that_its_boxes_are_the_visible_ones(tmp_path):
    file = coco(tmp_path / "val.json", [box(0, 0, 20, 50)])
    assert (read_annotations(file).box_kind, read_annotations(file).visible_xyxy) == ("whole", None)
    write(file, json.loads(file.read_text()) | dict(info=dict(boxes="visible")))
    convert(file, tmp_path / "converted.json", "coco")
    assert read_annotations(tmp_path / "converted.json").box_kind == "visible"
    write(file, json.loads(file.read_text()) | dict(info=dict(boxes="modal")))
    with pytest.raises(InputError, match="boxes is 'modal'; expected whole or visible"):
        read_annotations(file)


@pytest.mark.parametrize("placeholder", [[], [-1, -1, -1, -1]])
def test_a_placeholder_is_an_unknown_one(placeholder, tmp_path):
    line = dict(ID="a", gtboxes=[dict(tag="person", fbox=[0, 0, 20, 50], vbox=placeholder)])
    for file in (
        coco(tmp_path / "val.json", [box(0, 0, 20, 50, vis_bbox=placeholder)]),
        coco(tmp_path / "train.json", [box(0, 0, 20, 50, vis_ratio=1, vis_bbox=placeholder)]),
        write(tmp_path / "annotation_val.odgt", line),
    ):
        truth = read_annotations(file)
        assert (truth.visible_xyxy, truth.visibility.tolist()) == (None, [1])


@pytest.mark.parametrize(
    "visible",
    [[100, 50, 120, 75], [0.25, 0.25, 0.05, 0.125], [0, 0, 20, 25]],
    ids=["corners", "fractions", "from the person's corner"],
)
def test_visible_boxes_in_another_convention_are_refused_but_an_odd_one_is_not(visible, tmp_path):
    wrong, right = box(100, 50, 20, 50, vis_bbox=visible), box(9, 9, 20, 50, vis_bbox=[8, 8, 9, 9])
    assert len(read_annotations(coco(tmp_path / "val.json", [wrong, right])).visible_xyxy) == 2
    with pytest.raises(InputError, match="most of its visible boxes lie outside"):
        read_annotations(coco(tmp_path / "val.json", [wrong, box(9, 9, 20, 50)]))
