import json
from dataclasses import replace

import numpy as np
import pytest

from tests.builders import box, in_memory, write
from tests.evaluation.test_bootstrap import crowds, detections
from widerperson import InputError, convert, evaluate, read_annotations
from widerperson.evaluation import PROTOCOLS
from widerperson.evaluation.groups import image_groups

WEATHER = ("sun", "rain", "fog")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_groups_figures_are_those_of_its_images_scored_alone(protocol):
    people, found = crowds(np.random.default_rng(0), 90)
    found = [rows.round(1) for rows in found]
    truth = in_memory(people)
    images = [replace(i, record=dict(weather=WEATHER[i.id % 3])) for i in truth.images]
    truth = replace(truth, images=tuple(images))
    result = evaluate(truth, detections(found), protocol=protocol, by="weather")
    for at, value in enumerate(WEATHER):
        alone = evaluate(in_memory(people[at::3]), detections(found[at::3]), protocol=protocol)
        group = result.groups[value]
        assert (group.images, group.detections) == (30, alone.detections)
        for name, subset in alone.subsets.items():
            assert replace(group.subsets[name], mr_interval_percent=None) == subset
        own = group.subsets[group.widest_subset]
        assert own.mr_interval_percent[0] < own.mr_percent < own.mr_interval_percent[1]


def test_a_caltech_video_is_a_group(caltech, reference):
    result = evaluate(caltech, reference / "caltech" / "res" / "ACF++", by="sequence")
    assert (len(result.groups), next(iter(result.groups))) == (66, "set06/V000")
    targets = sum(group.subsets["reasonable"].targets for group in result.groups.values())
    assert targets == result.subsets["reasonable"].targets


@pytest.fixture
def files(tmp_path):
    names = [f"day/video_a_{n:03d}.jpg" for n in range(3)] + ["night/x.jpg", "night/y.jpg"]
    images = [dict(id=at, file_name=name) for at, name in enumerate(names)]
    images[0] |= dict(tag=["rain", "dusk"], indoors=True)
    images[1] |= dict(tag=["rain"])
    boxes = [box(9, 9, 41, 100, image_id=at) for at in range(5)]
    truth = write(tmp_path / "val.json", dict(images=images, annotations=boxes))
    return truth, write(tmp_path / "found.json", [each | dict(score=1) for each in boxes[2:]])


@pytest.mark.parametrize(
    ("key", "groups"),
    [
        ("folder", {"day": [0, 1, 2], "night": [3, 4]}),
        ("sequence", {"(none)": [3, 4], "video_a": [0, 1, 2]}),
        ("tag", {"(none)": [2, 3, 4], "dusk": [0], "rain": [0, 1]}),
        ("indoors", {"(none)": [1, 2, 3, 4], "true": [0]}),
    ],
)
def test_images_are_grouped_by_any_key_which_convert_keeps(files, tmp_path, key, groups):
    convert(files[0], tmp_path / "again.json", to="coco")
    for file in (files[0], tmp_path / "again.json"):
        found = image_groups(read_annotations(file), key)
        assert {name: np.flatnonzero(keep).tolist() for name, keep in found.items()} == groups


def test_a_key_that_no_image_has_is_refused_with_those_that_there_are(files):
    with pytest.raises(
        InputError, match=r"no image has a 'wether'\. Group by sequence, folder, id"
    ):
        evaluate(*files, by="wether")


def test_eval_and_compare_give_each_group(cli, files, tmp_path):
    printed = json.loads(cli("eval", *files, "--by", "folder", "--json").out)
    assert (printed["dataset"], printed["model"], printed["by"]) == (
        tmp_path.name,
        "found",
        "folder",
    )
    rates = {name: each["subsets"]["all"]["mr_percent"] for name, each in printed["groups"].items()}
    assert rates == pytest.approx(dict(day=200 / 3, night=0))
    assert "MR by folder" in cli("eval", *files, "--by", "folder").out

    command = ("compare", *files, write(tmp_path / "none.json", []), "--by", "folder")
    night = json.loads(cli(*command, "--json").out)["groups"]["night"]
    assert (night["images"], night["differences"][0]["points"]) == (2, 100)
    assert "Differences in MR by folder" in cli(*command).out
