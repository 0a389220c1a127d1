import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from tests.builders import box, coco, photo, random_boxes, release, vbb, write
from widerperson import statistics
from widerperson.analysis.datasets import PAIR_IOUS, overlapping_pairs
from widerperson.data.annotations import Image
from widerperson.data.formats.widerperson import from_tables
from widerperson.evaluation.overlap import iou


def assert_expected(found, expected):
    for key, value in expected.items():
        if isinstance(value, dict):
            assert {k: found[key][k] for k in value} == pytest.approx(value, abs=5e-5), key
        else:
            assert found[key] == value, key


def test_the_widerperson_training_set(reference, expected):
    listed = json.loads(
        gzip.decompress((reference / "widerperson/train_boxes.json.gz").read_bytes())
    )
    images = [Image(name, f"{name}.jpg") for name in listed]
    tables = [np.insert(np.array(each["boxes"], float), 0, 1, axis=1) for each in listed.values()]
    found = statistics(from_tables(Path("train.txt"), images, tables, labelled=True))
    assert_expected(found.to_dict(), expected["statistics"]["widerperson train"])


def test_the_citypersons_training_set(cli, reference, expected):
    found = json.loads(cli("stats", reference / "citypersons", "--split", "train", "--json").out)
    assert_expected(found, expected["statistics"]["citypersons train"])


def test_the_citypersons_json_says_that_it_has_no_classes(reference):
    [note] = statistics(reference / "citypersons" / "val_gt.json").left_out
    assert "The .mat tells them apart" in note


def test_widerperson_counts_four_classes_as_persons_with_inclusive_corners(tmp_path):
    # Each is 10 by 10, and overlaps the next by a third.
    rows = [(c, 5 * c, 0, 5 * c + 9, 9) for c in range(1, 6)]
    found = statistics(release(tmp_path, {"1": rows, "2": []})).to_dict()
    assert (found["persons"], found["ignore_regions"], found["persons_per_image"]) == (4, 1, 2)
    assert list(found["images_with_at_least"].values()) == [1, 1, 1, 0, 0, 0, 0]
    assert list(found["pairs_per_image"].values())[:3] == [1.5, 1.5, 0]
    assert found["classes"]["crowd"] == 1
    assert "location map" in found["left_out"][0]


def test_pairs_are_unordered_strict_and_whole_across_blocks():
    assert overlapping_pairs(np.array([[0, 0, 2, 1.0], [0, 0, 1, 1]])).tolist()[2:4] == [1, 0]
    boxes = random_boxes(np.random.default_rng(0), 700)
    every = [((iou(boxes, boxes) > bound).sum() - 700) // 2 for bound in PAIR_IOUS]
    assert overlapping_pairs(boxes).tolist() == every


def test_locations_are_scaled_to_each_image_and_skip_absent_ones(tmp_path):
    release(tmp_path, {"1": [(1, 0, 0, 49, 19)], "2": [(1, -9, 0, 9, 99)], "3": [(1, 0, 0, 5, 5)]})
    photo(tmp_path / "Images" / "1.jpg", (100, 40))
    photo(tmp_path / "Images" / "2.jpg", (20, 20))
    found = statistics(tmp_path)
    assert found.locations[[50, 150, 50], [50, 50, 150]].tolist() == [1, 0.5, 0]
    assert found.left_out == ["from the location map, the images that were not found (1)."]


def test_a_track_is_one_unique_person(tmp_path):
    one = ("person", (9, 9, 20, 50))
    for video in ("V000", "V001"):
        vbb(tmp_path / "set06" / f"{video}.vbb", {29: [one, ("people", (9, 9, 9, 9))], 59: [one]})
    found = statistics(tmp_path)
    assert (found.persons, found.unique_persons, found.ignore_regions) == (4, 2, 2)


@pytest.mark.parametrize(
    ("name", "stated", "unique"),
    [("frame_{}.jpg", {}, None), ("{}.jpg", dict(video_id=1), None), ("photo{}.jpg", {}, 3)],
)
def test_unique_persons_are_unknown_in_a_video_with_no_tracks(tmp_path, name, stated, unique):
    images = [dict(id=at, file_name=name.format(at), **stated) for at in range(3)]
    boxes = [box(90 * at, 9, 20, 50, image_id=at) for at in range(3)]
    found = statistics(write(tmp_path / "val.json", dict(images=images, annotations=boxes)))
    assert (found.persons, found.unique_persons) == (3, unique)
    assert any("no track ids" in note for note in found.left_out) == (unique is None)


@pytest.mark.parametrize(("ids", "unique"), [((1, 2), 2), ((-1, -1), None), ((0, 0), None)])
def test_a_placeholder_is_no_track_id(tmp_path, ids, unique):
    rows = [f"{t},{ids[at]},{90 * at},9,20,50,1,1,1\n" for t in (1, 2, 3) for at in (0, 1)]
    write(tmp_path / "hall" / "gt" / "gt.txt", "".join(rows))
    assert statistics(tmp_path / "hall").unique_persons == unique


def test_splits_stand_side_by_side_with_their_sum(cli, tmp_path):
    coco(tmp_path / "mine" / "train.json", [box(0, 0, 9, 20)] * 3 + [box(0, 0, 9, 9, iscrowd=1)], 2)
    coco(tmp_path / "mine" / "val.json", [box(0, 0, 9, 9, iscrowd=1)], 2)
    write(tmp_path / "mine" / "test.json", dict(images=[dict(id=1)]))
    command = ("stats", tmp_path / "mine", "--split", "train", "--split", "val")
    words = " ".join(cli(*command).out.split())
    assert "mine train mine val sum" in words
    assert (
        "images 2 2 4 persons 3 0 3 ignore regions 1 1 2 persons per image 1.50 0.00 0.75" in words
    )
    done = cli(*command, "--split", "test", "--json", "--report", tmp_path / "stats.html")
    found = json.loads(done.out)["datasets"]
    assert [each["persons"] for each in found] == [3, 0, None]
    assert found[0]["classes"] == {"person": 3, "person, ignored": 1}
    assert "Left out of mine test: all but the number of images" in done.err
