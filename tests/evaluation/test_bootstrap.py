import json

import numpy as np
import pytest

from tests.builders import in_memory, random_boxes
from tests.evaluation.test_properties import sized
from widerperson import Comparison, InputError, compare, evaluate
from widerperson.data.annotations import TargetList
from widerperson.evaluation import PROTOCOLS, Result, SubsetResult
from widerperson.evaluation.bootstrap import ResampledMissRate
from widerperson.evaluation.curves import Curve, cut_at_each_detection, log_average
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import FALSE_POSITIVE
from widerperson.report.reports import detector_report


def crowds(rng, images, false_per_image=3):
    """People, and a detector that finds most of them and fires on the background too."""
    people = [6 + random_boxes(rng, rng.integers(5), 340) for _ in range(images)]
    found = []
    for boxes in people:
        seen, false = boxes[rng.random(len(boxes)) < 0.8], random_boxes(rng, false_per_image, 340)
        scores = np.concatenate([rng.normal(2, 1, len(seen)), rng.normal(0, 1, len(false))])
        found.append(np.column_stack([np.vstack([seen, false]), scores]))
    return people, found


def detections(found):
    return sized(dict(enumerate(found)))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_reweighting_equals_matching_the_resample_afresh(protocol):
    rng = np.random.default_rng(0)
    people, found = crowds(rng, 120, false_per_image=12)
    for rows in found:  # WiderPerson's thresholds follow the extreme scores, so keep those fixed
        rows[:, 4] = rows[:, 4].clip(-1, 6)
    found[0] = np.vstack([found[0], [[0, 0, 40, 99, 9]]])
    result = evaluate(in_memory(people), detections(found), protocol=protocol)
    for _ in range(3):
        drawn = np.append(0, rng.integers(120, size=119))
        resample = [[each[at] for at in drawn] for each in (people, found)]
        afresh = evaluate(in_memory(resample[0]), detections(resample[1]), protocol=protocol)
        for name, subset in afresh.subsets.items():
            [rate] = ResampledMissRate(result.matches, name)(
                np.bincount(drawn, minlength=120)[None]
            )
            assert 100 * rate == pytest.approx(subset.mr_percent or np.nan, nan_ok=True)


def test_false_positives_crowded_into_an_undrawn_image_do_not_end_the_curve():
    person, far = [0, 0, 41, 100], [300, 0, 341, 100]
    found = [[[*far, 0.9]] * 50, [[*person, 0.5]]]
    matches = evaluate(in_memory([[person], [person] * 2]), detections(found)).matches
    assert ResampledMissRate(matches, "all")(np.array([[0, 2], [1, 1]])) == pytest.approx([0.5, 1])


class TestCoverage:
    """Outcomes are simulated and not boxes, which makes hundreds of trials quick."""

    RULES, IMAGES, TRIALS = PROTOCOLS["citypersons"], 300, 200

    TRUTH = in_memory([[]] * IMAGES)

    def simulate(self, rng, images, skills):
        """Each detector's scores and outcomes. Images differ in density and difficulty."""
        people = np.repeat(np.arange(images), rng.poisson(rng.gamma(2, 2, images)))
        clutter = np.repeat(np.arange(images), rng.poisson(rng.gamma(2, 1.5, images)))
        image_index = np.concatenate([people, clutter])
        is_person = np.arange(len(image_index)) < len(people)
        shared = (
            rng.normal(0, 0.9, len(is_person)) + is_person * rng.normal(0, 0.5, images)[image_index]
        )
        for skill in skills:
            order = np.argsort(-(shared + skill * is_person + rng.normal(0, 0.4, len(shared))))
            yield image_index[order], np.where(is_person[order], order, FALSE_POSITIVE), people

    def true_percent(self, rng, skills):
        rates = []
        for _, found, people in self.simulate(rng, 200_000, skills):
            curve = Curve.of(found, cut_at_each_detection(found), len(people), 200_000)
            rates.append(100 * log_average(curve.miss_rates(self.RULES.reference_fppi)))
        return rates

    def test_intervals_cover_the_truth_about_95_times_in_100(self):
        rng, skills = np.random.default_rng(0), (2.4, 2.6)
        first, second = self.true_percent(rng, skills)
        covered = np.zeros(2)
        for trial in range(self.TRIALS):
            outcomes = self.simulate(rng, self.IMAGES, skills)
            results = {name: self.result(*each) for name, each in zip("ab", outcomes, strict=True)}
            comparison = Comparison.of(results, resamples=200, seed=trial)
            low, high = comparison.intervals_percent["a"]["all"]
            least, most = comparison.differences[0].interval_points
            covered += (low <= first <= high, least <= second - first <= most)
        assert covered / self.TRIALS == pytest.approx([0.95, 0.95], abs=0.04)

    def result(self, image_index, found, people):
        truth = self.TRUTH
        targets = TargetList(None, np.bincount(people, minlength=self.IMAGES))
        cuts = cut_at_each_detection(found)
        matches = Matches(
            truth, self.RULES, image_index, None, None, cuts, {"all": targets}, {"all": found}, None
        )
        rate = log_average(matches.curve("all").miss_rates(self.RULES.reference_fppi))
        subsets = {"all": SubsetResult(targets.count, "", 100 * rate)}
        return Result("citypersons", "", self.IMAGES, 0, len(found), 0, subsets, matches)


class TestCompare:
    @pytest.fixture(scope="class")
    @classmethod
    def scene(cls):
        people, found = crowds(np.random.default_rng(1), 200)
        worse = [rows[1:] if at % 4 == 0 else rows for at, rows in enumerate(found)]
        return in_memory(people), {"a": detections(found), "b": detections(worse)}

    def test_pairing_sees_a_loss_that_the_two_intervals_hide(self, scene):
        comparison = compare(*scene)
        (low_a, high_a), (low_b, _) = (comparison.intervals_percent[n]["all"] for n in "ab")
        [difference] = [each for each in comparison.differences if each.subset == "all"]
        assert low_a < low_b < high_a
        assert 0 < difference.interval_points[0] < difference.points < difference.interval_points[1]
        assert (difference.better, difference.p_value) == ("a", 2 / 1001)

    def test_a_detector_does_not_differ_from_itself(self, scene):
        truth, found = scene
        for each in compare(truth, {"a": found["a"], "again": found["a"]}).differences:
            assert (each.points, each.interval_points, each.p_value) == (0, (0, 0), 1)
            assert each.better is None

    def test_the_seed_decides_and_a_subset_with_no_targets_has_no_interval(self, scene):
        first, same, other = (compare(*scene, seed=s, resamples=100).to_dict() for s in (0, 0, 1))
        assert json.loads(json.dumps(first, allow_nan=False)) == same
        assert other["differences"] != first["differences"]
        assert first["detectors"]["a"]["subsets"]["heavy"]["mr_interval_percent"] is None

    def test_a_few_images_give_no_verdict(self, caplog):
        person = [0, 0, 41, 100]
        found = {"a": detections([[[*person, 1]]]), "b": detections([[]])}
        each = compare(in_memory([[person]]), found).differences[0]
        assert (each.points, each.p_value, each.better) == (100, None, None)
        assert "no difference is judged" in caplog.text

    def test_one_point_with_no_miss_gives_no_interval_and_no_verdict(self, caplog):
        """`a` finds 4 of the 8 targets, and the others after 10 false positives. `b` finds 7."""
        person, far = [9, 9, 50, 109], [300, 9, 341, 109]
        truth = in_memory([[person]] * 8 + [[]] * 22)
        late = [[[*person, 0.9]]] * 4 + [[[*person, 0.1]]] * 4 + [[[*far, 0.5]]] * 10 + [[]] * 12
        found = {"a": detections(late), "b": detections([[[*person, 0.9]]] * 7 + [[]] * 23)}
        comparison = compare(truth, found)
        a, b = (each["subsets"]["all"] for each in comparison.to_dict()["detectors"].values())
        assert (a["mr_percent"], a["mr_interval_percent"]) == (0, None)
        assert b["mr_interval_percent"][0] < 12.5 < b["mr_interval_percent"][1]
        for each in comparison.differences:
            assert (each.interval_points, each.p_value, each.better) == (None, None, None)
        page = detector_report(comparison).render()
        assert all(
            "one of the nine points" in text for text in (a["no_interval"], caplog.text, page)
        )
        assert "0.00 to 0.00" not in page

    def test_finding_nobody_or_everybody_has_no_interval_and_can_still_differ(self, scene):
        truth, found = scene
        people = [truth.boxes_xyxy[rows] for rows in truth.rows_by_image()]
        everybody = detections([np.insert(each, 4, 1, axis=1) for each in people])
        named = dict(a=found["a"], none=detections([[]] * 200), every=everybody)
        comparison = compare(truth, named, resamples=100)
        assert [bool(each) for each in comparison.intervals_percent.values()] == [1, 0, 0]
        better = [each.better for each in comparison.differences if each.subset == "all"]
        assert better == ["a", "every", None]

    def test_results_under_two_protocols_cannot_be_paired(self, scene):
        truth, found = scene
        results = {name: evaluate(truth, found["a"], protocol=name) for name in PROTOCOLS}
        with pytest.raises(InputError, match="under one protocol"):
            Comparison.of(results)
