"""Everything that the releases wrote still opens, and means what it meant."""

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


def test_the_run_has_no_record_so_it_is_resumed_and_never_overwritten(stored):
    settings = dict(data_root="scenes", work_dir="run", options={"train_cfg.max_iters": 3})
    with pytest.raises(InputError, match="did not write this"):
        train(TINY, overwrite=True, **settings)
    train(shutil.copy("run/resolved_config.py", "mine.py"), resume=True, **settings)
    assert (stored / "run" / "resolved_config_until_2.py").is_file()


def test_the_checkpoint_is_not_scored_on_the_dataset_that_it_names(stored):
    trained_on = torch.load("run/iter_2.pth")["meta"]["dataset_meta"]["annotations"]
    with pytest.raises(InputError, match="was trained on"):
        Detector("run/iter_2.pth").require_unseen(read_annotations(**trained_on))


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


class TestSecondRelease:
    """Its databases are in curation/test_upgrading.py."""

    @pytest.fixture(autouse=True)
    def second(self, reference, stored, tmp_path, monkeypatch):
        folder = tmp_path / "529f14b"
        shutil.copytree(reference / "stored" / folder.name, folder, copy_function=shutil.copyfile)
        shutil.copytree(stored / "scenes", folder / "scenes")
        monkeypatch.chdir(folder)
        return folder

    def test_each_kind_of_file_has_a_test(self, second):
        kinds = {
            "crowd",
            "crowd.onnx",
            "found",
            "light",
            "annotations.sqlite",
            "leaderboard.sqlite",
        }
        assert {path.name for path in second.iterdir()} == {*kinds, "scenes"}

    def test_the_submission_still_gives_the_result(self, second):
        before = json.loads((second / "crowd" / "result.json").read_text())
        now = evaluate("scenes", "crowd/submission.zip").to_dict()
        assert now["truth_sha256"] == before["truth_sha256"]
        for name, figures in before["subsets"].items():
            assert now["subsets"][name]["mr_percent"] == pytest.approx(figures["mr_percent"])

    @pytest.mark.parametrize("model", ["crowd/final.pth", "crowd.onnx"])
    def test_the_model_still_finds_the_stored_detections(self, model):
        detector = Detector(model, "full")
        for name, before in read_detections("found/detections.json").by_image().items():
            now = detector(f"scenes/Images/{name}")
            assert np.abs(now - before[0]).max(axis=1).min() < 1  # they may be from bfloat16

    def test_the_checkpoint_knows_its_training_split(self):
        with pytest.raises(InputError, match="was trained on"):
            Detector("crowd/final.pth").require_unseen(read_annotations("scenes", "train"))

    def test_the_run_resumes(self, second):
        run = train("crowd/resolved_config.py", resume=True, options={"train_cfg.max_iters": 151})
        assert (run.result.images, torch.load("crowd/final.pth")["meta"]["iter"]) == (4, 151)
        assert (second / "crowd" / "resolved_config_until_150.py").is_file()

    def test_the_sweep_is_scored_again_and_says_which_simulation_it_is(self, second, monkeypatch):
        before = json.loads((file := second / "light" / "sweep.json").read_text())
        monkeypatch.delattr(Detector, "find")
        settings = dict(sensor="generic", whole_image=True, levels_e=[10, 1000], work_dir="light")
        light.sweep("crowd/final.pth", "scenes", **settings)
        now = json.loads(file.read_text())
        rates = [
            [level["mr_percent"]["hard"]["value"] for level in each["curves"]["fixed"]["levels"]]
            for each in (before, now)
        ]
        assert rates[1] == pytest.approx(rates[0])
        assert len(now["caveats"]) == len(before["caveats"]) + 1
