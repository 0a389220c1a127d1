from dataclasses import astuple

import numpy as np
import pytest

from tests.builders import in_memory
from tests.evaluation.test_bootstrap import crowds, detections
from widerperson import evaluate
from widerperson.evaluation import PROTOCOLS

A, B, FAR, REGION = [9, 9, 50, 109], [99, 9, 140, 109], [300, 9, 341, 109], [400, 0, 500, 200]


def test_each_point_is_what_one_counts_by_hand():
    """In 10 images with 5 people, the ranking is: hit, hit, false, hit, 9 false, hit, false."""
    truth = in_memory([[A, B], [A, B], [A]] + [[]] * 7, [[REGION]] * 10)
    found = [
        [[*A, 0.9], [*B, 0.8], [*REGION, 0.65]],
        [[*FAR, 0.75], [*A, 0.7], [*B, 0.3]],
        [[*FAR, 0.2]],
        [[*FAR, 0.5 - at / 100] for at in range(9)],
    ]
    result = evaluate(truth, detections(found + [[]] * 6))
    points = result.subsets["all"].operating_points
    assert astuple(points["fppi_0.1"]) == pytest.approx((0.7, 40, 0.1, 100 * 6 / 9))
    assert astuple(points["fppi_1"]) == pytest.approx((0.3, 20, 1, 100 * 8 / 19))
    assert points["best_f1"] == points["fppi_0.1"] == result.best_f1
    assert result.to_dict()["subsets"]["all"]["operating_points"]["fppi_1"]["score"] == 0.3


def test_no_threshold_parts_equal_scores():
    result = evaluate(in_memory([[A]]), detections([[[*A, 0.5], [*FAR, 0.5]]]))
    points = result.subsets["all"].operating_points
    assert astuple(points["fppi_0.1"]) == (None, 100, 0, 0)
    assert astuple(points["best_f1"]) == pytest.approx((0.5, 0, 1, 200 / 3))


def test_a_detector_that_finds_nobody_has_no_best_threshold():
    for found in ([], [[*FAR, 0.5]]):
        assert evaluate(in_memory([[A]]), detections([found])).best_f1.score is None


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_point_is_what_scoring_only_the_boxes_above_it_gives(protocol):
    people, found = crowds(np.random.default_rng(0), 60)
    found = [rows.round(1) for rows in found]  # so that many scores are equal
    result = evaluate(in_memory(people), detections(found), protocol=protocol)
    name = result.widest_subset
    for point in result.subsets[name].operating_points.values():
        kept = detections([rows[rows[:, 4] >= point.score] for rows in found])
        curve = evaluate(in_memory(people), kept, protocol=protocol).subsets[name].curve
        counted = 100 - 100 * curve.recall[-1], curve.fppi[-1]
        assert counted == pytest.approx((point.missed_percent, point.fppi))
