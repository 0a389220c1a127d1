import json

import pytest

from tests.builders import in_memory, write
from widerperson import Detections, InputError, proposal_recall, read_detections

FIRST, BESIDE, FAR = [0, 0, 40, 100], [4, 0, 44, 100], [300, 0, 340, 100]


def recall(people, proposals, budgets, **settings):
    found = {at: [[*b, -rank] for rank, b in enumerate(own)] for at, own in enumerate(proposals)}
    result = proposal_recall(in_memory(people), {"m": Detections.from_images(found)}, **settings)
    return result.recall("m", "all", budgets).tolist()


def test_each_image_has_its_own_budget():
    assert recall([[FIRST], [FIRST]], [[FIRST], [FAR, FAR, FIRST]], [1, 2, 3]) == [0.5, 0.5, 1]


def test_a_proposal_covers_one_person():
    assert recall([[FIRST, BESIDE]], [[FIRST, FIRST]], [1, 2]) == [0.5, 1]


def test_the_protocols_cap_does_not_apply_and_the_iou_can_be_raised():
    assert recall([[FIRST]], [[FAR] * 1500 + [BESIDE]], [1500, 1501]) == [0, 1]
    assert recall([[FIRST]], [[BESIDE]], [1], min_iou=0.9) == [0]
    with pytest.raises(InputError, match="at most 1"):
        recall([[FIRST]], [[BESIDE]], [1], min_iou=50)


@pytest.mark.parametrize("name", ["rpn.zip", "rpn.json"])
def test_an_rpns_proposals_go_to_the_plot(cli, trained, scenes, tmp_path, name):
    file = tmp_path / name
    command = ("propose", trained.folder / "final.pth", scenes, "--out", file, "--count", 700)
    assert cli(*command).code == 0
    assert [len(rows) for rows in read_detections(file).by_image().values()] == [700] * 3
    assert "already exists" in cli(*command).err

    done = cli("recall", scenes, file, "--json", "--report", tmp_path / "rpn.html")
    percent = json.loads(done.out)["methods"]["rpn"]["recall_percent"]["hard"]
    assert list(percent) == ["1", "10", "100", "300", "700"]
    assert percent["1"] < percent["700"]
    assert (tmp_path / "rpn_files" / "recall_rpn.pdf").is_file()


def test_a_zip_is_refused_beforehand_where_names_would_clash(cli, tmp_path):
    images = [dict(id=at, file_name=f"clip{at}/0.jpg") for at in range(2)]
    truth = write(tmp_path / "val.json", dict(images=images))
    assert "Write a .json" in cli("propose", "absent.pth", truth, "--out", tmp_path / "a.zip").err
