import json
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
import torch

from tests.builders import ROOT, box, coco, python, write
from tests.experiments.light.posts import BLIND_E, POST, WHITE_E, find_posts, write_posts
from widerperson import InputError, evaluate, read_annotations
from widerperson.data.holding_out import held_out
from widerperson.data.images import read_rgb
from widerperson.data.raw.sensor_images import SensorImages
from widerperson.evaluation import PROTOCOLS
from widerperson.experiments import light
from widerperson.experiments.journal import Journal, Shot
from widerperson.plugin.datasets.split import Split
from widerperson.plugin.runner.seen import short_hashes


@pytest.fixture
def posts(tmp_path):
    return write_posts(tmp_path / "posts", [255, 230, 240, 130])


@pytest.fixture
def sweep(posts, tmp_path, monkeypatch):
    """Without its page, which is the slow part."""
    monkeypatch.setattr(light.runner.StudyRunner, "save", lambda *_: None)
    monkeypatch.setattr(light.sweeping.run, "sweep_page", lambda *_: None)
    monkeypatch.setattr(light.sweeping.run, "person_strip", lambda *_: None)
    settings = dict(
        sensor="generic", resamples=100, work_dir=tmp_path / "out", levels_e=[100, 1200]
    )
    return lambda detector=find_posts, truth=posts, **own: light.sweep(
        detector, truth, **settings | own
    )


def scores(result, mode="fixed", measure="mAP"):
    return [i.scores[measure].value if i.scores else None for i in result.curves[mode].levels]


def test_it_finds_the_level_at_which_a_threshold_goes_blind(sweep):
    result = sweep(levels_e=np.geomspace(800, 1100, 12))
    assert scores(result)[0] == 0
    assert scores(result)[-1] == result.own_light.scores["mAP"].value == pytest.approx(100)
    half = result.curves["fixed"].half_levels_e["mAP"]
    assert (half.low, half.value, half.high) == pytest.approx([BLIND_E] * 3, rel=0.03)


def test_adjusted_gain_holds_the_brightness_up_to_the_sensors_highest(sweep):
    """That is 64 times the lowest. The paper's gain has no limit."""
    levels = [BLIND_E / 64 * 0.7, BLIND_E / 64 * 1.3]
    result = sweep(levels_e=levels, gain_modes=["fixed", "adjusted", "paper"], limit=3)
    found = [scores(result, mode) for mode in result.curves]
    assert np.round(found).tolist() == [[0, 0], [0, 100], [100, 100]]
    assert [c.half_levels_e["mAP"].lies for c in result.curves.values()] == [
        "above",
        "within",
        "under",
    ]
    assert result.curves["paper"].levels[0].clipped_share > 0.1
    assert result.curves["fixed"].levels[0].clipped_share == 0


def test_the_brightest_people_are_chosen_and_light_is_never_added(sweep):
    result = sweep(levels_e=[1200, 7000, 9000], limit=3)
    assert [subject.image for subject in result.subjects] == [0, 2, 1]
    assert result.subjects[0].electrons == pytest.approx(WHITE_E, rel=1e-3)
    assert result.subjects[0].saturated_share == 0.5  # its green sites
    assert [level.too_dark for level in result.curves["fixed"].levels] == [[], [1, 2], [0, 1, 2]]
    assert scores(result) == [pytest.approx(100), pytest.approx(100), None]
    assert "too dark" in result.notes[0]


def test_a_whole_image_has_the_level_as_its_mean_and_is_scored_by_the_protocol(sweep, posts):
    share = 24 * 48 / 64**2
    result = sweep(whole_image=True, levels_e=[0.9 * share * BLIND_E, 1.1 * share * BLIND_E])
    assert result.rules is PROTOCOLS["citypersons"]
    assert (result.measures, scores(result, measure="all")) == (["all"], [100, 0])
    with pytest.raises(InputError, match="--whole-image"):
        sweep(protocol="widerperson")


def test_a_levels_mr_is_that_of_eval_on_its_detections(sweep, scenes):
    truth, rng = read_annotations(scenes), np.random.default_rng(0)
    in_turn = (truth.boxes_xyxy[rows] for _ in ("own", "dark") for rows in truth.rows_by_image())

    def detect(images):
        boxes = next(in_turn)
        moved = boxes + np.tile(rng.normal(0, 5, (len(boxes), 2)), 2)
        return [np.column_stack([moved, rng.random(len(boxes))])]

    result = sweep(detect, scenes, whole_image=True, levels_e=[50])
    [level] = result.curves["fixed"].levels
    official = evaluate(scenes, result.detections(level)).subsets
    assert 0 < official["hard"].mr_percent < 100
    for name, estimate in level.scores.items():
        assert estimate.value == pytest.approx(official[name].mr_percent)


def jittering(calls=None, fail_at=None):
    """A detector whose boxes follow from the noise in its images, so that any change shows."""

    def detect(images):
        if calls is not None:
            calls.append(len(images))
        if calls and len(calls) == fail_at:
            raise KeyboardInterrupt
        rngs = [np.random.default_rng(int(image.sum())) for image in images]
        grid = [
            [x, y, x + h * 0.41, y + h]
            for h in (48, 150)
            for x in range(16, 500, 16)
            for y in (8, 110, 210)
        ]
        return [
            np.column_stack([grid + rng.normal(0, 1, (len(grid), 4)), rng.random(len(grid))])
            for rng in rngs
        ]

    return detect


def test_an_interrupted_sweep_resumes_and_gives_the_same_numbers(sweep, tmp_path):
    whole, calls = sweep(jittering(), work_dir=tmp_path / "whole", batch_size=2), []
    with pytest.raises(KeyboardInterrupt):
        sweep(jittering([], fail_at=7), batch_size=2)
    resumed = sweep(jittering(calls), batch_size=2)
    assert calls == [1] + [2] * 3  # full light and two people were done; one of each is checked
    assert resumed.to_dict() == whole.to_dict()
    assert (
        sweep(jittering(), seed=1, overwrite=True).to_dict()["curves"] != whole.to_dict()["curves"]
    )


def test_other_settings_data_or_a_changed_function_are_never_mixed_in(sweep, posts):
    def detect(images):
        return [[[*POST, score]] for _ in images]

    score = 0.9
    sweep(detect)
    assert scores(sweep(detect, min_score=0.95)) == [0, 0]  # which needs no new detections
    with pytest.raises(InputError, match="other settings"):
        sweep(detect, levels_e=[5])
    score = 0.6
    with pytest.raises(InputError, match="other boxes than detect now gives"):
        sweep(detect)
    score = 0.9
    write_posts(posts, [255, 230, 240, 131])
    with pytest.raises(InputError, match="other data"):
        sweep(detect)


def test_a_limit_on_misses_adds_the_other_gain_to_a_finished_sweep(sweep):
    calls, before = [], sweep(jittering()).to_dict()["curves"]
    after = sweep(jittering(calls), max_missed_percent=10).to_dict()["curves"]
    assert after["fixed"]["levels"] == before["fixed"]["levels"]
    assert len(after["adjusted"]["levels"]) == 2
    assert len(calls) == 4 * 2 + 3  # and the function is checked on one person


def test_scoring_a_finished_sweep_again_decodes_no_image(trained, scenes, tmp_path, monkeypatch):
    def run(**own):
        settings = dict(sensor="generic", whole_image=True, limit=2, levels_e=[50], resamples=100)
        light.sweep(trained.folder / "final.pth", scenes, work_dirs=tmp_path, **settings, **own)
        [folder] = tmp_path.iterdir()
        return json.loads((folder / "sweep.json").read_text()), (folder / "sweep.html").read_text()

    first, _ = run()
    monkeypatch.delattr(SensorImages, "__getitem__")
    monkeypatch.delattr(SensorImages, "require_white")
    again, page = run(min_score=0.01)
    assert again["subjects"] == first["subjects"]
    assert again["own_light"]["mr_percent"] == first["own_light"]["mr_percent"]
    assert (again["min_score"], again["caveats"]) == (0.01, first["caveats"])
    assert "A person of " in page


def test_a_model_is_not_studied_on_its_training_images_unless_that_is_said(sweep, trained, scenes):
    settings = dict(whole_image=True, limit=1, levels_e=[50])
    with pytest.raises(InputError, match="--split train"):
        sweep(trained.folder / "final.pth", read_annotations(scenes, "train"), **settings)
    result = sweep(trained.folder / "final.pth", scenes, split="train", **settings)
    assert "trained on these images" in result.to_dict()["caveats"][0]
    assert "trained on these images" in " ".join(light.answer(result))


def test_a_model_that_held_images_out_is_studied_on_those(sweep, trained, tmp_path):
    root = write_posts(tmp_path / "undivided", [200, 210, 220, 230])
    truth = read_annotations((root / "val.json").rename(root / "train.json"))
    is_held = held_out(truth, 0.25)
    content = torch.load(trained.folder / "final.pth")
    content["meta"]["training_images"] = short_hashes(Split(truth.of_images(~is_held)).samples)
    content["meta"]["dataset_meta"]["hold_out"] = 0.25
    torch.save(content, tmp_path / "model.pth")
    study = sweep(tmp_path / "model.pth", root, whole_image=True, levels_e=[50]).study
    assert [image.id for image in study.truth.images] == [truth.images[is_held.argmax()].id]


def test_a_deep_photo_has_the_light_of_its_values_and_its_white_is_never_guessed(sweep, tmp_path):
    def deep_posts(*values):
        root = write_posts(tmp_path / "deep", [255] * len(values))
        for number, value in enumerate(values, start=1):
            is_post = cv2.imread(str(root / f"{number}.png")) > 0
            cv2.imwrite(str(root / f"{number}.png"), np.where(is_post, value, 1).astype(np.uint16))
        return root

    def electrons(*values, **own):
        result = sweep(truth=deep_posts(*values), levels_e=[1], overwrite=True, **own)
        return [subject.electrons for subject in result.subjects]

    dim = 0.0004  # of the light. That is 1.3 of an 8-bit photo's 255.
    expected = pytest.approx([WHITE_E, dim * WHITE_E], rel=0.01)
    assert electrons(60_000, 12.92 * dim * 60_000, levels=(0, 60_000)) == expected
    with pytest.raises(InputError, match="levels 0,4095"):
        electrons(4000, 3000)


def test_full_light_keeps_the_finest_detail_of_real_photos(sweep, reference):
    """Detail is what a blur of 3x3 pixels takes away. Noise must not pass for it."""
    truth, seen = read_annotations(reference / "crowds"), []
    result = sweep(
        lambda images: seen.extend(images) or [[]], truth, whole_image=True, limit=5, levels_e=[9]
    )
    for image, rgb in zip(result.study.truth.images, seen, strict=False):
        photo, ours = (
            each - cv2.GaussianBlur(each, (3, 3), 0)
            for each in (read_rgb(truth.image_path(image)).astype(float), rgb.astype(float))
        )
        assert (ours * photo).sum() / (photo * photo).sum() == pytest.approx(1, abs=0.05)


def test_a_function_resumes_only_where_it_is_told_to(sweep, tmp_path):
    calls = []
    for _ in range(2):
        sweep(jittering(calls), work_dir=None, work_dirs=tmp_path)
    assert len(calls) == 2 * 4 * 3


def test_an_array_must_be_told_its_pattern_and_nobody_outside_it_is_a_subject(sweep, tmp_path):
    np.save(tmp_path / "a.npy", np.full((64, 64), 2000))
    boxes = [box(16, 8, 24, 48), box(100, 8, 24, 48)]
    file = write(
        tmp_path / "raw.json", dict(images=[dict(id=1, file_name="a.npy")], annotations=boxes)
    )
    with pytest.raises(InputError, match="--cfa RGGB, or mono"):
        sweep(truth=file)
    assert [subject.row for subject in sweep(truth=file, cfa="mono").subjects] == [0]
    assert "no white balance" in sweep(truth=file, cfa="RGGB", overwrite=True).study.caveat


def test_a_frame_that_rawlight_wrote_keeps_its_own_sensor_and_the_result_says_so(sweep, aodraw):
    study = sweep(truth=aodraw, limit=1, sensor="generic").study
    assert (study.sensor, study.caveats[0]) == ("from the files", "Simulated from sRGB.")


def test_a_journal_of_a_later_format_or_a_damaged_one_is_refused(sweep, tmp_path):
    sweep()
    with sqlite3.connect(file := tmp_path / "out" / "sweep.sqlite") as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="later format"):
        sweep()
    write(file, bytes(100) + file.read_bytes()[100:])
    with pytest.raises(InputError, match="--overwrite"):
        sweep()


def test_an_unfinished_study_of_the_earlier_simulation_is_never_continued(reference, tmp_path):
    stored = shutil.copytree(
        reference / "stored" / "7150e9a", tmp_path / "old", copy_function=shutil.copyfile
    )

    def run(model=stored / "final.pth", levels_e=(30, 1000), **own):
        settings = dict(sensor="generic", whole_image=True, work_dir=stored / "light", **own)
        return light.sweep(model, stored / "scenes", levels_e=levels_e, **settings)

    finished = run(max_missed_percent=99).to_dict()
    assert (finished["simulation"], list(finished["curves"])) == (1, ["fixed"])
    assert "simulation blurred" in finished["caveats"][0]
    with pytest.raises(InputError, match="other settings"):
        run(gain_modes=["fixed", "adjusted"])
    with pytest.raises(InputError, match="other settings"):
        run(levels_e=[20, 1000])
    with pytest.raises(InputError, match="another detector"):
        run(find_posts)
    with closing(sqlite3.connect(stored / "light" / "sweep.sqlite")) as database, database:
        database.execute("DELETE FROM shots WHERE job = 3")
    with pytest.raises(InputError, match="never mixed"):
        run()
    afresh = run(overwrite=True).to_dict()
    assert (afresh["simulation"], afresh["caveats"][0]) == (2, "Simulated from sRGB.")


def test_a_function_gets_arrays_or_with_a_device_tensors(sweep):
    kinds = set()

    def detect(images):
        kinds.update((type(i), tuple(i.shape), str(i.dtype)[-5:]) for i in images)
        return [torch.tensor([[*POST, 0.9]]) for _ in images]

    assert (
        sweep(detect).to_dict()["curves"]
        == sweep(detect, device="cpu", overwrite=True).to_dict()["curves"]
    )
    assert kinds == {(kind, (64, 64, 3), "uint8") for kind in (np.ndarray, torch.Tensor)}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (dict(detector=lambda images: None), "must return a list"),
        (dict(detector=lambda images: [[[1, 2, 3, 4]]]), "x1 y1 x2 y2 score"),
        (dict(levels_e=[0]), "levels"),
        (dict(levels_e=[np.nan]), "levels"),
        (dict(levels_e=[1e5]), "light can only be taken away"),
        (dict(gain_modes="auto"), "gain mode"),
        (dict(limit=0), "limit"),
        (dict(tags=["night"]), "tags leave no image"),
        (dict(without_tags=["nigth"]), "unknown"),
        (dict(sensor="absent.yaml"), "absent.yaml"),
    ],
)
def test_bad_settings_are_refused(sweep, settings, cause):
    with pytest.raises(InputError, match=cause):
        sweep(**settings)


def test_slices_of_one_frame_are_resampled_together(sweep, posts):
    content = json.loads((posts / "val.json").read_text())
    for image in content["images"]:
        image["ori_id"] = 7
    write(posts / "val.json", content)
    [level] = sweep(levels_e=[2000], detector=jittering()).curves["fixed"].levels
    assert 0 < level.scores["mAP"].low == level.scores["mAP"].high


def test_the_command_writes_its_files_and_names_stay_text(cli, trained, tmp_path):
    file = coco(tmp_path / "val.json", [box(9, 9, 12, 30)], size_wh=(64, 48))
    (tmp_path / "photo1.jpg").rename(tmp_path / "<b>.jpg")
    write(file, file.read_text().replace("photo1", "<b>"))
    common = (trained.folder / "final.pth", file, "--sensor", "generic", "--levels", "2:200:3")
    done = cli("light", "sweep", *common, "--work-dir", out := tmp_path / "out", "--json")
    assert json.loads(done.out) == json.loads((out / "sweep.json").read_text())
    assert json.loads(done.out)["caveats"][0] == "Simulated from sRGB."
    assert "Simulated from sRGB" in (out / "sweep_files" / "sweep_fixed.csv").read_text()
    assert (out / "sweep_files" / "one_person.pdf").exists()
    assert "A person of &lt;b&gt;.jpg" in (out / "sweep.html").read_text()

    again = python(ROOT / "tools" / "sweep.py", *common, "--work-dir", out)
    assert "With fixed gain, in percent. People: 1." in again.stdout
    bad = cli("light", "sweep", *common[:2], "--gain", "0")
    assert (bad.code, bad.err.count("Error: "), "Traceback" in bad.err) == (1, 1, False)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["sweep.json", "sweep.sqlite", "sweep.html"])
def test_a_users_file_of_the_same_name_is_never_replaced(sweep, tmp_path, name, overwrite):
    mine = write(tmp_path / "out" / name, "{}")
    with pytest.raises(InputError, match=name):
        sweep(overwrite=overwrite)
    assert mine.read_text() == "{}"


def test_a_full_disk_is_named_and_the_sweep_goes_on_afterwards(sweep, monkeypatch):
    add, calls = Journal.add, []

    def add_one(journal, job, shots):
        if job:
            journal._database.execute("PRAGMA max_page_count = 1")
            shots = [Shot(np.zeros((1000, 5)))]
        add(journal, job, shots)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", add_one)
        with pytest.raises(InputError, match=r"sweep\.sqlite.*disk is full") as error:
            sweep()
    assert "overwrite" not in str(error.value)
    monkeypatch.setattr(Journal, "add", lambda _, job, shots: calls.append(job))
    sweep()
    assert [job for job in calls if job >= 0] == [1, 2, 3, 4, 5, 6, 7]
