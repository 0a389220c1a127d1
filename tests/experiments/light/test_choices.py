"""Selection, pairing, binning and balance, on numbers that can be checked by hand."""

import numpy as np
import pytest

from rawlight.balance import BalancedLevels
from widerperson.evaluation.coco_ap import Trial
from widerperson.evaluation.matching import DROPPED, FALSE_POSITIVE
from widerperson.experiments.light.profiling import equal_cuts, in_interval
from widerperson.experiments.light.selection import disjoint_parts, has_usual_shape, pair
from widerperson.experiments.light.single_person import single_person_trial
from widerperson.experiments.light.sweeping.scores import PAPER_LEVELS_E, half_level
from widerperson.experiments.reproduction import light_paper


def paired(*columns):
    sources, partners = pair(*(np.array(column, dtype=float) for column in columns))
    return dict(zip(sources.tolist(), partners.tolist(), strict=True))


def test_the_flattest_and_the_thinnest_tenth_are_not_of_usual_shape():
    boxes = np.array([[0, 0, 10, 10 * aspect] for aspect in range(1, 12)], dtype=float)
    assert has_usual_shape(boxes).tolist() == [False, *[True] * 9, False]


def test_people_of_one_shape_are_all_usual_and_a_box_with_no_area_is_not():
    boxes = np.array([[x, x, x + 4.1, x + 10] for x in np.arange(20) * 0.1] + [[5, 5, 5, 9]])
    assert has_usual_shape(boxes).tolist() == [*[True] * 20, False]


def test_partners_go_by_the_ratio_of_areas_and_not_the_largest_first():
    """A signed difference would take the two largest, in either order."""
    assert paired([100, 5000], [900, 900], [90_000, 4000, 50_000, 120], [5] * 4) == {0: 3, 1: 1}


def test_a_small_person_counts_as_much_as_a_large_one():
    """210 is nearer to 400 by ratio, though nearer to 100 by difference."""
    assert paired([210], [900], [100, 400], [5, 5]) == {0: 1}


def test_a_partner_is_never_brighter_than_its_source_nor_unlit():
    assert paired([100, 200], [50, 900], [100, 200, 100], [60, 40, -1]) == {0: 1, 1: 0}
    assert paired([100, 200], [10, 900], [100, 200], [60, 40]) == {1: 1}


@pytest.mark.parametrize("seed", range(5))
def test_the_runs_share_no_frame_and_leave_nobody_out(seed):
    rng = np.random.default_rng(seed)
    frames = rng.integers(20, size=100)
    parts = disjoint_parts(frames, 3, rng)
    assert sorted(np.concatenate(parts)) == list(range(100))
    assert sum(len(set(frames[part])) for part in parts) == len(set(frames))
    assert np.ptp([len(part) for part in parts]) <= np.bincount(frames).max()


@pytest.mark.parametrize(
    ("values", "count", "cuts"),
    [
        (range(1, 21), 10, [2.5, 4.5, 6.5, 8.5, 10.5, 12.5, 14.5, 16.5, 18.5]),
        ([1, 2, 3, 4, 5], 2, [3.5]),
        ([1, 1, 1, 1, 1, 9], 3, [5]),
        ([4, 8], 10, [6]),
        ([7, 7], 2, []),
    ],
)
def test_intervals_hold_equal_numbers_and_never_part_equal_values(values, count, cuts):
    assert equal_cuts(np.array(values, dtype=float), count).tolist() == cuts


def test_a_hit_falls_with_its_target_and_a_false_alarm_by_its_own_box():
    """The detection's IoU is 0.62, so it is a hit at three thresholds and false at seven."""
    trial = Trial.of(np.array([[0, 0, 10, 6.2, 1]]), np.array([[0, 0, 10, 10.0]]), np.empty((0, 4)))
    own, targets = (in_interval(trial, np.array([1]), np.array([0]), at) for at in (0, 1))
    assert (targets.targets, targets.found[:, 0].tolist()) == (1, [0] * 3 + [DROPPED] * 7)
    assert (own.targets, own.found[:, 0].tolist()) == (0, [DROPPED] * 3 + [FALSE_POSITIVE] * 7)


def test_other_people_are_ignored_however_loosely_found_and_all_else_is_false():
    found = [[0, 0, 10, 20, 0.9], [52, 0, 62, 20, 0.8], [90, 0, 99, 20, 0.7], [0, 0, 10, 20, 0.6]]
    too_weak = [70, 0, 80, 20, 0.49]
    neighbour = np.array([[50, 0, 60, 20.0]])
    trial = single_person_trial(
        np.array([*found, too_weak]), np.array([0, 0, 10, 20.0]), neighbour, 0.5
    )
    assert trial.found.tolist() == [[0, DROPPED, FALSE_POSITIVE, FALSE_POSITIVE]] * 10


@pytest.mark.parametrize(
    ("accuracy", "level"),
    [
        ([0.8, 0.8, 0.4, 0], 10),  # exactly half is not yet under it
        ([0.8, 0.6, 0.2, 0.5], 10**1.5),  # the first fall counts, and not a recovery
        ([0.8, 0.7, 0.6, 0.5], 0),
        ([0, 0, 0, 0], np.nan),
    ],
)
def test_the_level_at_which_accuracy_halves(accuracy, level):
    found = half_level(np.array([1000, 100, 10, 1.0]), np.array(accuracy))
    assert found == pytest.approx(level, nan_ok=True)


def test_each_level_that_the_paper_prints_is_one_of_ours_rounded():
    printed = {row[0] for row in light_paper.FIXED_GAIN + light_paper.ADJUSTED_GAIN}
    assert len(printed) == 29
    for level in printed:
        assert min(abs(ours - level) for ours in PAPER_LEVELS_E) < max(1, 0.002 * level)


def test_the_papers_ap_falls_as_the_threshold_rises():
    tables = (light_paper.BY_ELECTRONS, light_paper.FIXED_GAIN, light_paper.ADJUSTED_GAIN)
    for row in (row for table in (*tables, light_paper.BY_AREA) for row in table):
        assert list(row[-6:]) == sorted(row[-6:], reverse=True)


def test_drawn_levels_fill_the_histogram_up_to_its_fullest_bin():
    levels = BalancedLevels.of([1.5] * 100 + [5] * 300 + [8] * 400 + [12] * 50, darkest_e=1)
    assert (levels.real.tolist(), levels.lacking.tolist()) == (
        [100, 0, 300, 400, 50],
        [300, 400, 100, 0, 0],
    )
    assert levels.synthetic_share == 800 / 1650
    rng = np.random.default_rng(0)
    drawn = np.histogram([levels.draw(rng) for _ in range(8000)], levels.edges_e)[0]
    assert drawn / 10 == pytest.approx(levels.lacking, abs=15)


def test_a_drawn_level_is_never_above_the_persons_own():
    levels, rng = BalancedLevels.of([1000], darkest_e=2), np.random.default_rng(0)
    drawn = [levels.draw(rng, below_e=5) for _ in range(300)]
    assert 2 <= min(drawn) < 2.1
    assert 4.8 < max(drawn) <= 5
    assert levels.draw(rng, below_e=1.5) is None
