"""Everything that the first release wrote still opens, and means what it meant."""

import json
import shutil

import numpy as np
import pytest
import torch

import rawlight
from tests.builders import TINY
from widerperson import InputError, evaluate, read_annotations, read_detections
from widerperson.curation.annotation.store import Store
from widerperson.curation.leaderboard.board import Board
from widerperson.curation.leaderboard.standings import standings_page
from widerperson.curation.photos.manifest import Manifest
from widerperson.experiments import Detector, light, train


@pytest.fixture
def stored(reference, tmp_path, monkeypatch):
    """A copy, as the current folder: its files name each other by relative paths."""
    copy = shutil.copytree(
        reference / "stored" / "7150e9a", tmp_path / "7150e9a", copy_function=shutil.copyfile
    )
    monkeypatch.chdir(copy)
    return copy


def test_each_kind_of_file_has_a_test_here(stored):
    assert {path.name for path in stored.iterdir()} == {
        *("final.pth", "result.json", "submission.zip", "scenes", "run", "light"),
        *("sensor.yaml", "dark.dng", "curated", "annotations.sqlite", "leaderboard.sqlite"),
    }


def test_the_submission_still_gives_the_result(stored):
    before = json.loads((stored / "result.json").read_text())
    now = evaluate("scenes", "submission.zip").to_dict()
    for key in ("protocol", "truth_sha256", "images", "detections"):
        assert now[key] == before[key]
    for name, figures in before["subsets"].items():
        for key, value in figures.items():
            assert now["subsets"][name][key] == pytest.approx(value)


def test_the_checkpoint_still_finds_the_submissions_people(stored):
    detector = Detector("final.pth", "full")
    for name, before in read_detections("submission.zip").by_image().items():
        now = detector(f"scenes/Images/{name}.jpg")
        assert now[:5] == pytest.approx(before[:5], abs=0.02)


def test_the_run_resumes_on_its_own_data_alone(stored, scenes):
    settings = dict(resume=True, options={"train_cfg.max_iters": 3})
    with pytest.raises(InputError, match="trained on other images"):
        train("run/resolved_config.py", data_root=scenes, **settings)
    assert train("run/resolved_config.py", **settings).result.images == 4
    steps = torch.load("run/iter_3.pth")["optimizer"]["state"].values()
    assert {int(state["step"]) for state in steps} == {3}


def test_the_run_can_be_overwritten(stored):
    train(
        TINY, data_root="scenes", work_dir="run", overwrite=True, options={"train_cfg.max_iters": 1}
    )
    assert sorted(path.name for path in stored.glob("run/*.pth")) == ["final.pth", "iter_1.pth"]


def test_the_sweep_is_scored_again_from_its_journal_with_no_detection(stored, monkeypatch):
    before = json.loads((stored / "light" / "sweep.json").read_text())["curves"]["fixed"]["levels"]
    monkeypatch.delattr(Detector, "find")
    levels = [level["electrons"] for level in before]
    light.sweep(
        "final.pth", "scenes", sensor="generic", whole_image=True, levels_e=levels, work_dir="light"
    )
    now = json.loads((stored / "light" / "sweep.json").read_text())["curves"]["fixed"]["levels"]
    values = [
        [rate["value"] for level in each for rate in level["mr_percent"].values()]
        for each in (before, now)
    ]
    assert values[0] == pytest.approx(values[1])


def test_the_sensor_file_and_the_darkened_frame(stored):
    sensor = rawlight.Profile.read("sensor.yaml").sensor_for(rawlight.Frame(np.full((2, 2), 99.0)))
    assert (np.mean(sensor.gain_dn_per_e), sensor.white_dn) == pytest.approx((0.280471, 4095))
    frame = rawlight.read("dark.dng")
    assert (frame.is_ours, frame.mosaic_dn.shape) == (True, (384, 512))


def test_the_manifest(stored):
    manifest = Manifest.read(stored / "curated" / "manifest.json")
    held_out = [entry.file for entry in manifest.entries if entry.split == "test"]
    assert held_out == ["train_0003.jpg", "val_0000.jpg", "val_0003.jpg"]
    assert all((manifest.root / entry.file).is_file() for entry in manifest.entries)


def test_the_annotations(stored):
    store = Store(stored / "annotations.sqlite")
    listed = store.listing()
    assert (len(listed), [each["status"] for each in listed[:2]]) == (8, ["accepted", "finished"])
    assert sum(len(store.image(number)["boxes"]) for number in range(1, 9)) == 15


def test_the_leaderboard_is_of_the_same_truth_and_shows_its_entry(stored):
    board = Board(stored / "leaderboard.sqlite")
    assert board.contest.truth_sha256 == read_annotations("scenes").sha256()
    [entry] = board.ranking()
    rate = evaluate("scenes", "submission.zip").subsets["hard"].mr_percent
    page = standings_page(board.contest, [entry]).render()
    assert ("demo" in page, f"{rate:.2f}" in page) == (True, True)
