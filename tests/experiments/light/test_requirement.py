"""A safety engineer's question: down to what light are no more than so many people missed?"""

import json
import re
from dataclasses import astuple, replace

import numpy as np
import pytest

from tests.builders import box, coco, write
from tests.experiments.light.posts import BLIND_E, POST, find_posts, write_posts
from widerperson import InputError, read_annotations
from widerperson.evaluation.units import Units
from widerperson.experiments import light
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.presentation import images_used
from widerperson.experiments.light.study import Estimate, Resampler
from widerperson.experiments.light.sweeping import answer, figures, strip
from widerperson.experiments.light.sweeping.misses import LowestLevel, Tally
from widerperson.experiments.light.sweeping.scores import Sweep

EXAMPLE = light.Optics(f_number=2, exposure_ms=10, pixel_um=3)


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """On 40 white posts, which are all lost under 948 electrons. No page is drawn."""
    monkeypatch.setattr(light.runner.StudyRunner, "save", lambda *_: None)
    monkeypatch.setattr(light.sweeping.run, "sweep_page", lambda *_: None)
    monkeypatch.setattr(light.sweeping.run, "person_strip", lambda *_: None)
    posts = write_posts(tmp_path / "posts", [240] * 40)
    settings = dict(sensor="generic", resamples=100, work_dirs=tmp_path, levels_e=[100, 1200, 2000])
    return lambda detector=find_posts, truth=posts, **own: light.sweep(
        detector, truth, **settings | own
    )


def photos(count):
    return Resampler(Units("images", np.arange(count), np.ones(count)), 200, 0)


def test_ten_lux_give_20_05_electrons_in_the_worked_example():
    assert EXAMPLE.electrons(lux=10) == pytest.approx(20.05, abs=0.005)
    assert EXAMPLE.lux(20.05) == pytest.approx(10, abs=0.002)
    assert replace(EXAMPLE, f_number=4, reflectance=0.09).lux(20.05) == pytest.approx(80, abs=0.02)


@pytest.mark.parametrize(
    "wrong",
    [dict(f_number=0), dict(pixel_um=np.nan), dict(exposure_ms=np.inf), dict(efficiency=20)],
)
def test_a_camera_that_cannot_exist_is_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong)).replace("_", "-")):
        replace(EXAMPLE, **wrong)


@pytest.mark.parametrize(
    ("original", "missed", "expected"),
    [
        (2, [90, 30, 10, 5], (30, "within")),  # reaching the limit is not breaking it
        (2, [5, 5, 11, 5], (100, "within")),  # passing again in less light does not count
        (2, [9, 9, 9, 9], (3, "under")),
        (2, [5, 5, 5, 11], (None, "above")),
        (11, [5, 5, 5, 5], (None, "nowhere")),
    ],
)
def test_the_limit_must_hold_at_every_level_on_the_way_down(original, missed, expected):
    levels = {e: Estimate(m, None, None) for e, m in zip((3, 10, 30, 100), missed, strict=True)}
    lowest = LowestLevel.within(10, Estimate(original, None, None), levels)
    assert (lowest.value, lowest.lies) == expected
    assert lowest.bounds == (None, None)


def test_the_cautious_level_is_where_the_whole_interval_is_within_the_limit():
    levels = {3: (14, 9, 19), 10: (8, 5, 12), 30: (5, 3, 9)}
    lowest = LowestLevel.within(10, Estimate(2, 1, 4), {e: Estimate(*m) for e, m in levels.items()})
    assert (lowest.low, lowest.value, lowest.high, lowest.cautious) == (3, 10, 30, 30)


def test_no_miss_among_20_people_does_not_prove_that_none_are_missed():
    ones = np.ones(20, dtype=int)
    tally = Tally(ones, ones, 0 * ones)
    most = 100 * (1 - 0.025 ** (1 / 20))  # 16.8
    assert astuple(tally.missed_percent(photos(20), np.arange(20))) == pytest.approx((0, 0, most))
    assert tally.false_alarms_per_image(photos(20), np.arange(20)).high == pytest.approx(
        -np.log(0.025) / 20
    )


def test_a_person_who_is_found_in_100_frames_is_one_person():
    ones = np.ones(400, dtype=int)
    videos = Resampler(Units("sequences", np.arange(400) // 100, ones), 200, 0)
    missed = Tally(ones, ones, 0 * ones).missed_percent(videos, np.arange(400))
    assert missed.high == pytest.approx(100 * (1 - 0.025 ** (1 / 4)))


def test_the_interval_is_rarely_under_the_true_share_even_if_misses_come_together():
    """Each image has its own difficulty, with a mean of 10% missed."""
    rng, targets, resample = np.random.default_rng(0), np.full(100, 10), photos(100)
    tallies = (
        Tally(targets, rng.binomial(10, rng.beta(4.5, 0.5, 100)), 0 * targets) for _ in range(200)
    )
    highs = np.array([each.missed_percent(resample, np.arange(100)).high for each in tallies])
    assert 0.005 <= (highs < 10).mean() <= 0.06


@pytest.mark.parametrize("whole_image", [False, True])
def test_misses_and_false_alarms_are_counted_from_the_threshold(sweep, tmp_path, whole_image):
    """Of four posts, three score the threshold or more. Each image has one false box that does."""
    scores = iter([0.9, 0.7, 0.6, 0.5] * 2)

    def detect(images):
        return [[[*POST, next(scores)], [44, 0, 64, 50, 0.8], [0, 0, 12, 50, 0.3]]]

    truth = write_posts(tmp_path / "four", [240] * 4)
    result = sweep(detect, truth, min_score=0.6, levels_e=[50], whole_image=whole_image).to_dict()
    [level] = result["curves"]["fixed"]["levels"]
    assert level["missed_percent"]["all"]["value"] == 25
    assert level["false_alarms_per_image"]["all"]["value"] == 1
    assert "lux" not in level
    assert "lowest_level_e" not in result["curves"]["fixed"]


def test_the_answer_is_a_level_that_was_tested_with_its_lux(sweep):
    result = sweep(max_missed_percent=10, optics=EXAMPLE)
    curve = result.to_dict()["curves"]["fixed"]
    assert [each["missed_percent"]["all"]["value"] for each in curve["levels"]] == [100, 0, 0]
    assert curve["lowest_level_e"] == {"all": dict(value=1200, low=1200, high=1200, lies="within")}
    assert curve["lowest_level_e"]["all"]["value"] > BLIND_E
    assert curve["lowest_level_lux"]["all"]["high"] == curve["levels"][1]["lux"]
    assert all("Lux is estimated for an f/2 lens" in t.to_csv() for t in light.tables(result))
    first, second, *_ = light.answer(result)
    assert first == (
        "With fixed gain (locked ISO) and a score threshold of 0.5, the detector misses at most "
        "10% of people down to about 600 lux (1,200 electrons per pixel), which is between dusk "
        "and an overcast day."
    )
    assert "breaks the limit is about 50 lux (100 electrons per pixel), with 100.0%" in second


def test_too_few_people_to_establish_the_limit_are_said_in_the_first_sentence(sweep):
    result = sweep(max_missed_percent=10, limit=5)
    assert result.curves["fixed"].lowest_levels_e["all"].high is None
    first, second, who, *_ = light.answer(result)
    assert first.startswith("The limit of 10% is not established")
    assert "electrons" not in first
    assert "reaches 52.2%" in second
    assert "the 5 best lit" in who


@pytest.mark.parametrize(("hates_noise", "mode"), [(False, "fixed"), (True, "adjusted")])
def test_the_answer_is_for_the_gain_that_needs_more_light(sweep, hates_noise, mode):
    def in_calm_images(images):
        return [[[*POST, 0.9]] * int(rgb[12:52, 20:36].std() < 8) for rgb in images]

    result = sweep(in_calm_images if hates_noise else find_posts, max_missed_percent=10)
    reached = {m: curve.lowest_levels_e["all"].value for m, curve in result.curves.items()}
    assert sorted(reached.values()) == [100, 1200]
    assert light.answer(result)[0].startswith(f"With {mode} gain")
    assert result.to_dict()["answer"] == dict(gain_mode=mode, electrons=1200, is_established=True)


def test_with_no_limit_only_the_fixed_gain_is_run(sweep):
    assert "add --gain-mode adjusted" in answer.terms(sweep())["Adjusted gain"]


@pytest.mark.parametrize("seed", range(8))
def test_a_stricter_limit_never_gives_a_darker_answer_nor_one_over_full_light(sweep, seed):
    """Each person is lost at random, and more often in less light. Some levels are too bright."""
    rng, levels_e = np.random.default_rng(seed), [3, 10, 30, 100, 300, 1000]
    base, count = sweep(levels_e=[50]), rng.integers(5, 40)
    subjects = [replace(each, electrons=rng.uniform(50, 1200)) for each in base.subjects[:count]]

    def shot(electrons):
        is_found = rng.random() > rng.random() * electrons**-0.5
        return Shot(np.tile([*POST, 0.9], (int(is_found), 1)), dict(clipped=0, too_noisy=False))

    own = [shot(each.electrons) for each in subjects]
    darkened = {
        mode: {e: [shot(e) if e <= s.electrons else None for s in subjects] for e in levels_e}
        for mode in ("fixed", "adjusted")
    }
    needs = []
    for limit in (60, 40, 25, 15, 10, 0):
        result = Sweep.of(base.study, None, subjects, own, darkened, limit)
        headline, stated = light.answer(result)[0], result.to_dict()["answer"]
        quoted = [float(e) for e in re.findall(r"([\d.]+) electrons", headline.replace(",", ""))]
        assert quoted == ([stated["electrons"]] if stated["electrons"] else [])
        assert all(electrons < result.own_light.electrons for electrons in quoted)
        assert headline.startswith("With ") == stated["is_established"]
        needs.append(stated["electrons"] or np.inf)
    assert needs == sorted(needs)


def test_false_alarms_on_a_crowd_count_once_an_image_without_whole_image(sweep, tmp_path):
    """One photo has four people with two stray boxes on each, and the other one with none."""
    root = write_posts(tmp_path / "crowd", [240, 240])
    people = [box(16 + 6 * at, 8, 6, 48, image_id=1) for at in range(4)]
    content = json.loads((root / "val.json").read_text())
    write(root / "val.json", content | dict(annotations=[*people, box(16, 8, 6, 48, image_id=2)]))
    strays = [[x, y, x + 6, y + 10, 0.9] for x in (16, 22, 28, 34) for y in (8, 30)]
    in_turn = iter(([strays] * 4 + [[]]) * 2)
    result = sweep(lambda images: [next(in_turn)], root, levels_e=[50])
    assert [subject.image for subject in result.subjects] == [0, 0, 0, 0, 1]
    assert result.own_light.false_alarms_per_image["all"].value == 4


def test_a_detector_that_is_poor_in_full_light_is_not_blamed_on_the_dark(sweep, tmp_path):
    truth = write_posts(tmp_path / "grey", [240, 240, 90, 90])
    result = sweep(truth=truth, max_missed_percent=10)
    assert "misses 50.0% of people even in full light" in light.answer(result)[0]
    assert result.notes[0].startswith("The detector is already poor in full light")
    assert not any("poor" in note for note in sweep().notes)
    assert "highest score in full light is 0.9," in sweep(min_score=0.95).notes[0]


def test_a_sample_is_called_one_and_so_is_a_choice_by_tags(sweep, tmp_path):
    result = sweep(whole_image=True, limit=20, levels_e=[50])
    assert "The images are a random sample of 20 of the 40 in the split." in light.answer(result)[2]
    assert (result.to_dict()["images"], result.to_dict()["images_in_split"]) == (20, 40)

    content = json.loads((file := tmp_path / "posts" / "val.json").read_text())
    for image in content["images"][:10]:
        image["tag"] = ["rain"]
    study = sweep(truth=write(file, content), whole_image=True, tags=["rain"], levels_e=[50]).study
    assert images_used(study, 10) == "the 10 with the chosen tags, of 40 in the split"


def test_a_sample_of_a_video_is_still_a_video(sweep, tmp_path):
    """These frames are known by their even steps alone, which a sample does not keep."""
    content = json.loads((file := tmp_path / "posts" / "val.json").read_text())
    content["images"] = [i | dict(width=64, height=64) for i in content["images"][1::2]]
    content["annotations"] = content["annotations"][1::2]
    result = sweep(
        truth=write(file, content), whole_image=True, limit=9, levels_e=[500], max_missed_percent=10
    )
    assert not result.has_intervals
    assert light.answer(result)[0].startswith("The limit is not established beyond this one video")
    assert all("95% interval" not in table.columns for table in light.tables(result))


def test_a_wider_subset_that_breaks_the_limit_is_named_beside_the_answer(sweep, tmp_path):
    people = [box(10, 5, 24, 60), box(100, 5, 12, 30)]
    truth = coco(tmp_path / "two" / "val.json", people, size_wh=(200, 70))
    settings = dict(whole_image=True, levels_e=[50], max_missed_percent=10)
    result = sweep(lambda images: [[[10, 5, 34, 65, 0.9]]], truth, **settings)
    assert light.answer(result)[2] == (
        "This counts only people who are at least 50 px tall (the subset “reasonable”). Of those "
        "at least 20 px tall (“all”), it misses 50.0% in full light, which breaks the limit."
    )


def test_the_example_is_a_person_who_is_plainly_found(sweep, tmp_path):
    people = [box(x, 10, 20, 50) for x in (10, 60, 110, 116, 160)]
    truth = coco(tmp_path / "row" / "val.json", people, size_wh=(200, 70))
    found = [
        [10, 10, 30, 60, 0.55],  # barely found
        [65, 10, 85, 60, 0.99],  # a loose box
        [110, 10, 130, 60, 0.99],  # overlaps a neighbour
        [160, 10, 180, 60, 0.9],
    ]
    result = sweep(lambda images: [found], truth, whole_image=True, levels_e=[50])
    assert strip._example(result) == (0, 4)


def test_the_lux_axis_lines_up_with_the_electrons_and_names_familiar_lights(sweep, monkeypatch):
    monkeypatch.setattr(figures, "finished_log", lambda canvas, *_: canvas)
    electrons, lux = figures.missed_figure(sweep(levels_e=[0.2, 500], optics=EXAMPLE)).axes
    assert np.divide(electrons.get_xlim(), lux.get_xlim()) == pytest.approx(2.005, abs=0.001)
    assert [text.get_text() for text in lux.texts] == ["full\nmoon", "street\nlighting", "dusk"]


def test_the_command_opens_its_page_with_the_answer(cli, trained, scenes, tmp_path):
    command = ("light", "sweep", trained.folder / "final.pth", scenes, "--sensor", "generic")
    command += ("--whole-image", "--levels", "20.05", "--work-dir", tmp_path, "--max-missed", 10)
    done = cli(*command, "--f-number", 2, "--exposure-ms", 10, "--pixel-um", 3)
    stored = json.loads((tmp_path / "sweep.json").read_text())
    [level] = stored["curves"]["fixed"]["levels"]
    assert level["lux"] == pytest.approx(10, abs=0.002)
    assert list(level["missed_percent"]) == ["easy", "medium", "hard"]
    verdict, page = "does not meet the limit of 10%", (tmp_path / "sweep.html").read_text()
    assert verdict in done.out
    assert page.index(verdict) < page.index("<section")
    for term in ("MR", "Electrons", "Adjusted gain", "Fixed gain"):
        assert f"<dt>{term}</dt>" in page
    assert f"all {len(read_annotations(scenes).images)} in the split" in page

    assert "give --exposure-ms and --pixel-um too" in cli(*command, "--f-number", 2).err
    assert "a percentage under 100" in cli(*command[:-1], 150).err
