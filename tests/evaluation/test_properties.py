"""What holds for every protocol, on seeded random crowds."""

from dataclasses import replace

import numpy as np
import pytest

from tests.builders import in_memory, random_boxes
from widerperson import Detections, evaluate
from widerperson.evaluation import PROTOCOLS

pytestmark = [
    pytest.mark.parametrize("protocol", PROTOCOLS),
    pytest.mark.parametrize("seed", range(3)),
]


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


@pytest.fixture
def people(rng):
    """Within Caltech's border. The first image has more than one block of detections."""
    return [6 + random_boxes(rng, count, 340) for count in (600, 0, 9, 9, 9, 9, 9, 9)]


def scored(boxes_by_image, rng):
    return {at: np.column_stack([b, rng.random(len(b))]) for at, b in enumerate(boxes_by_image)}


def sized(found):
    """With the sizes that CrowdHuman's rules need."""
    return replace(Detections.from_images(found), sizes_wh=dict.fromkeys(found, (2000, 2000)))


def subsets(truth, found, protocol):
    result = evaluate(truth, sized(found), protocol=protocol)
    return [subset for subset in result.subsets.values() if subset.targets]


def test_a_perfect_detector_scores_0_and_an_empty_one_100(people, rng, protocol):
    truth = in_memory(people)
    assert {s.mr_percent for s in subsets(truth, scored(people, rng), protocol)} == {0}
    assert {s.mr_percent for s in subsets(truth, {}, protocol)} == {100}


def test_the_order_of_images_is_nothing_when_scores_are_distinct(people, rng, protocol):
    noisy = scored([boxes + rng.uniform(-9, 9, (len(boxes), 1)) for boxes in people], rng)
    order = rng.permutation(len(people))
    renumbered = {new: noisy[old] for new, old in reversed(list(enumerate(order)))}
    original = subsets(in_memory(people), noisy, protocol)
    assert any(0 < subset.mr_percent < 100 for subset in original)
    assert subsets(in_memory([people[old] for old in order]), renumbered, protocol) == original


def test_a_detection_on_a_lone_ignored_box_is_not_a_false_positive(people, rng, protocol):
    # Caltech widens a detection to 0.41 of its height, so it would spill out of a thinner box.
    ignored = [random_boxes(rng, 5, 100) + np.array([1000, 0, 1040, 0]) for _ in people]
    found = subsets(in_memory(people, ignored), scored(ignored, rng), protocol)
    assert {(s.curve.true_positives[-1], s.curve.false_positives[-1]) for s in found} == {(0, 0)}


def test_no_target_is_found_twice_or_from_another_image(people, rng, protocol):
    truth = in_memory(people)
    doubled = scored([np.vstack([boxes, boxes + 1]) for boxes in people], rng)
    matches = evaluate(truth, sized(doubled), protocol=protocol).matches
    for name, found in matches.found.items():
        rows = found[found >= 0]
        assert len(set(rows)) == len(rows)
        assert matches.targets[name].is_target[rows].all()
        assert (truth.image_index[rows] == matches.image_index[found >= 0]).all()
