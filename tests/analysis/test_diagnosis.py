"""Cases small enough to check by hand. With one image, 1 FPPI accepts one false positive."""

from dataclasses import replace

import numpy as np
import pytest

from tests.builders import in_memory
from widerperson import Detections, InputError, diagnose, evaluate


def person(x, height=100, top=0):
    return [x, top, x + 0.41 * height, top + height]


def diagnosis(people, found, ignored=(), visibility=None, protocol=None):
    truth = in_memory([people], [ignored])
    if visibility:
        truth = replace(truth, visibility=np.array(visibility))
    rows = [[*box, 1 - rank / 100] for rank, box in enumerate(found)]
    return diagnose(evaluate(truth, Detections.from_images({0: rows}), protocol=protocol))


def counts(costs):
    return {kind: cost.count for kind, cost in costs.items() if cost.count}


@pytest.mark.parametrize("protocol", ["citypersons", "widerperson"])
@pytest.mark.parametrize(
    ("box", "kind"),
    [
        (person(1), "duplicate"),
        (person(20), "localisation"),
        (person(33), "localisation"),
        (person(36), "background"),
        (person(230), "localisation"),  # of the ignored person
    ],
)
def test_a_false_positive_goes_by_its_best_overlap(protocol, box, kind):
    found = diagnosis([person(0)], [person(0), box], ignored=[person(200)], protocol=protocol)
    assert counts(found.false_positives) == {kind: 1}


@pytest.mark.parametrize("protocol", ["citypersons", "widerperson"])
def test_each_kind_of_miss(protocol):
    nms, small, behind, plain = person(8), person(100, 49), person(220, top=-1), person(400)
    people = [person(0), person(200), nms, small, behind, plain, person(500, 50)]
    found = diagnosis(people, people[:2], protocol=protocol)
    small_ones = 1 if protocol == "citypersons" else 0  # WiderPerson adds a pixel
    expected = dict(lost_to_nms=1, occluded=1, small=small_ones, other=3 - small_ones)
    assert {kind: cost.count for kind, cost in found.misses.items()} == expected


def test_stated_visibility_replaces_the_estimate():
    people = [person(0), person(20, top=-1), person(200)]
    found = diagnosis(people, people[:1], visibility=[1, 0.65, 0.64])
    assert found.miss_kinds.tolist() == [-1, 3, 1]


def test_a_target_found_past_1_fppi_is_a_miss():
    found = diagnosis([person(0)], [person(200), person(300), person(0)])
    assert (counts(found.false_positives), counts(found.misses)) == (
        {"background": 1},
        {"other": 1},
    )


def test_fixing_each_kind_alone():
    people = [person(0), person(100), person(200), person(300, 30)]
    # The loose box is on the second person, and the false alarm precedes the third.
    found = diagnosis(people, [person(0), person(120), person(500), person(200)])
    assert found.mr_percent == pytest.approx(75)
    fixed = {k: c.mr_if_fixed_percent for k, c in {**found.false_positives, **found.misses}.items()}
    assert fixed == pytest.approx(
        dict(
            background=100 * (0.75**8 * 0.5) ** (1 / 9),
            localisation=100 * (0.5**8 * 0.25) ** (1 / 9),
            duplicate=75,
            small=50,
            occluded=75,
            lost_to_nms=75,
            other=25,
        )
    )


def test_a_loose_box_on_a_found_person_does_not_find_them_twice():
    found = diagnosis([person(0), person(300)], [person(20), person(0)])
    assert found.false_positives["localisation"].mr_if_fixed_percent == pytest.approx(50)


def test_bins_share_the_subsets_thresholds():
    people = [person(0), person(100), person(200, 50), person(300, 74)]
    found = diagnosis(people, [person(0), person(500), person(200, 50)])
    late = 100 * 0.5 ** (1 / 9)
    assert [(b.low, b.high, b.targets) for b in found.by_height] == [(50, 75, 2), (100, 150, 2)]
    assert [b.mr_percent for b in found.by_height] == pytest.approx([late, 50])
    [crowd] = found.by_density
    assert (crowd.low, crowd.high, crowd.mr_percent) == (3, 5, pytest.approx(found.mr_percent))


def test_a_subset_must_exist_and_have_targets():
    result = evaluate(in_memory([[person(0)]]), Detections.from_images({}))
    assert counts(diagnose(result).misses) == {"other": 1}
    for subset, message in (("hard", "No subset is named"), ("heavy", "has no targets")):
        with pytest.raises(InputError, match=message):
            diagnose(result, subset)


@pytest.mark.parametrize(
    ("truth", "found"),
    [("citypersons", "detections/csp.json"), ("widerperson", "pred_synthetic")],
)
def test_on_real_annotations_the_kinds_add_up_to_the_curve(reference, truth, found):
    result = evaluate(reference / truth, reference / truth / found)
    for name, subset in result.subsets.items():
        sorted_errors = diagnose(result, name)
        missed = sum(counts(sorted_errors.misses).values())
        false = sum(counts(sorted_errors.false_positives).values())
        assert missed == round(subset.miss_rates[-1] * subset.targets)
        assert false == subset.curve.false_positives[subset.curve.fppi <= 1][-1]
        for cost in [*sorted_errors.misses.values(), *sorted_errors.false_positives.values()]:
            assert cost.mr_if_fixed_percent <= subset.mr_percent + 1e-9
