"""Intervals on video, whose frames share their people and their errors."""

from dataclasses import astuple, replace

import numpy as np
import pytest

from tests.builders import in_memory, random_boxes
from widerperson import Comparison, Detections, compare, read_annotations
from widerperson.data.annotations import Image, TargetList
from widerperson.data.sequences import find_sequences
from widerperson.evaluation import PROTOCOLS, Result, SubsetResult
from widerperson.evaluation.curves import Curve, cut_at_each_detection, log_average
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import FALSE_POSITIVE
from widerperson.evaluation.units import Units
from widerperson.experiments.light.study import Estimate, Study

RULES = PROTOCOLS["citypersons"]


def named(people, names, **fields):
    images = tuple(Image(at, name, **fields) for at, name in enumerate(names))
    return replace(in_memory(people), images=images)


def walking(rng, frames):
    start, pace = random_boxes(rng, 6, 500, (60, 120)), rng.normal(0, 1, (6, 1))
    return [start + frame * pace * [1, 0, 1, 0] for frame in range(frames)]


def strangers(rng, images):
    return [random_boxes(rng, 6, 500, (60, 120)) for _ in range(images)]


class TestFindingSequences:
    @pytest.mark.parametrize(
        "pattern",
        ["s{0}_{1}.jpg", "{0}/{1:06d}.png", "{1}_cam{0}.jpg", "s{0}_{1}_jpg.rf.{2:x}.jpg"],
    )
    def test_numbered_images_whose_people_linger_are_video(self, pattern):
        rng = np.random.default_rng(0)
        names = [pattern.format(s, f, rng.integers(2**60)) for s in range(3) for f in range(12)]
        truth = named([boxes for _ in range(3) for boxes in walking(rng, 12)], names)
        assert find_sequences(truth) == [list(range(at, at + 12)) for at in (0, 12, 24)]

    @pytest.mark.parametrize(
        "pattern", ["set06_V000_I{0:05d}.jpg", "a/img1/{0}.jpg", "frame{0}.jpg", "hall_{1}.jpg"]
    )
    def test_names_or_even_steps_show_video_although_people_change(self, pattern):
        names = [pattern.format(frame, 1 + 30 * frame) for frame in range(12)]
        truth = named(strangers(np.random.default_rng(0), 12), names, size_wh=(640, 640))
        assert find_sequences(truth) == [[*range(12)]]

    def test_a_video_id_is_believed(self):
        assert find_sequences(named([[], []], ["b.jpg", "a.jpg"], video=0)) == [[1, 0]]

    @pytest.mark.parametrize("seed", range(5))
    def test_numbered_photos_are_not_video(self, seed):
        people = strangers(np.random.default_rng(seed), 40)
        assert find_sequences(named(people, [f"IMG_{at}.jpg" for at in range(40)])) == []

    @pytest.mark.parametrize(
        ("path", "kind"),
        [
            ("widerperson", "images"),
            ("citypersons/val_gt.json", "images"),
            ("inria/val.json", "images"),
            ("inria/train.json", "images"),
            ("crowds/val.json", "blocks"),
            ("crowds/train.json", "sequences"),
        ],
    )
    def test_real_data(self, reference, path, kind):
        assert Units.of(read_annotations(reference / path)).kind == kind

    def test_caltech_is_its_videos(self, caltech):
        assert (Units.of(caltech).kind, Units.of(caltech).count) == ("sequences", 66)


def test_a_moment_of_video_gives_no_interval_and_no_verdict(caplog):
    people = walking(np.random.default_rng(0), 21)
    found = {
        name: Detections.from_images(
            {at: [[*b, 1] for b in own[:seen]] for at, own in enumerate(people)}
        )
        for name, seen in (("a", 4), ("b", 5))
    }
    comparison = compare(in_memory(people), found)
    for each in comparison.differences:
        assert (each.interval_points, each.p_value, each.better) == (None, None, None)
    assert comparison.to_dict()["detectors"]["a"]["subsets"]["all"]["mr_interval_percent"] is None
    assert "one observation" in caplog.text


def simulate(rng, videos, frames, stay, scene_sd, skills):
    """Each detector's ranked outcomes, and the people's images and tracks.

    A person or a distractor stays for about `stay` frames, and is about as hard in all of them.
    Each detector also has its own luck with each of them, and with each scene.
    """
    span = frames + 8 * stay
    count = rng.poisson(12 * videos * span / stay)
    video, start = rng.integers(videos, size=count), rng.integers(frames - span, frames, count)
    end = (start + rng.geometric(1 / stay, count)).clip(0, frames)
    lengths = (end - start.clip(0)).clip(0)
    track = np.repeat(np.arange(count), lengths)
    frame = end[track] - np.cumsum(lengths)[track] + np.arange(len(track))
    image_index, is_person = video[track] * frames + frame, track % 3 > 0

    def luck(track_sd, share):
        scenes = rng.normal(0, share * scene_sd, videos)[video[track]]
        return rng.normal(0, track_sd, count)[track] + is_person * scenes

    shared, outcomes = luck(0.8, 1), []
    for skill in skills:
        scores = shared + luck(0.3, 0.5) + skill * is_person + rng.normal(0, 0.4, len(track))
        order = np.argsort(-scores)
        outcomes.append((image_index[order], np.where(is_person[order], order, FALSE_POSITIVE)))
    return outcomes, image_index[is_person], track[is_person]


def mr_percent(found, targets, images):
    curve = Curve.of(found, cut_at_each_detection(found), targets, images)
    return 100 * log_average(curve.miss_rates(RULES.reference_fppi))


def coverage(videos, frames, stay, scene_sd, trials, pattern="video{}_{}.jpg"):
    """How often the intervals hold the true MR and the true difference."""
    rng, skills = np.random.default_rng(0), (2.4, 2.6)
    outcomes, people, _ = simulate(rng, 20_000, 2, 2, scene_sd, skills)
    first, second = (mr_percent(found, len(people), 40_000) for _, found in outcomes)
    names = [pattern.format(video, frame) for video in range(videos) for frame in range(frames)]
    empty, covered = named([[]] * len(names), names), np.zeros(2)
    for trial in range(trials):
        outcomes, people, tracks = simulate(rng, videos, frames, stay, scene_sd, skills)
        boxes = 99.0 * tracks[:, None] * [1, 0, 1, 0] + [0, 0, 41, 100]
        truth = replace(empty, image_index=people, boxes_xyxy=boxes, roles=0 * people)
        targets = {"all": TargetList(None, np.bincount(people, minlength=len(names)))}
        results = {}
        for name, (index, found) in zip("ab", outcomes, strict=True):
            cuts = cut_at_each_detection(found)
            matches = Matches(truth, RULES, index, None, None, cuts, targets, {"all": found}, None)
            subset = SubsetResult(len(people), "", mr_percent(found, len(people), len(names)))
            results[name] = Result("", "", len(names), 0, 0, 0, {"all": subset}, matches)
        comparison = Comparison.of(results, resamples=100, seed=trial)
        low, high = comparison.intervals_percent["a"].get("all", (0, 100))
        least, most = comparison.differences[0].interval_points or (-100, 100)
        covered += (low <= first <= high, least <= second - first <= most)
    return covered / trials


@pytest.mark.parametrize(("videos", "frames", "scene_sd"), [(10, 30, 0.5), (1, 300, 0)])
def test_intervals_on_simulated_video_cover_the_truth_about_95_times_in_100(
    videos, frames, scene_sd
):
    assert coverage(videos, frames, 20, scene_sd, trials=100) == pytest.approx([0.95] * 2, abs=0.06)


def test_the_light_studies_resample_videos_too():
    def estimate(videos):
        names = [f"video{video}_{frame}.jpg" for video in range(videos) for frame in range(30)]
        study = Study(named([[]] * len(names), names), "", "", (), 0, resamples=1000, seed=0)
        resample = study.resampler(np.arange(len(names)))
        assert resample.groups.max() + 1 == videos
        by_video = np.linspace(0.4, 0.6, videos)
        return Estimate.of(resample(lambda draws: draws @ by_video / videos))

    # Student's interval for the mean of these ten values is 0.452 to 0.548.
    assert astuple(estimate(10)) == pytest.approx((0.5, 0.452, 0.548), abs=0.005)
    assert estimate(1) == Estimate(0.4, None, None)
