"""The interval of a difference between two recipes, over their seeds and the images."""

import numpy as np
import pytest

from tests.builders import in_memory
from widerperson.data.annotations import TargetList
from widerperson.evaluation import PROTOCOLS
from widerperson.evaluation.curves import cut_at_each_detection, log_average
from widerperson.evaluation.intervals import Seeded, difference_interval, resampled_percent
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import FALSE_POSITIVE
from widerperson.evaluation.units import Units

RULES, SKILLS, IMAGES, TRIALS = PROTOCOLS["citypersons"], (2.4, 2.6), 150, 200


def simulate(rng, truth, skills_by_recipe):
    """Each seed's matches. A box is hard for all, for one recipe, and for one seed."""
    images = len(truth.images)
    people = np.repeat(np.arange(images), rng.poisson(rng.gamma(2, 2, images)))
    clutter = np.repeat(np.arange(images), rng.poisson(rng.gamma(2, 1.5, images)))
    index = np.concatenate([people, clutter])
    is_person, count = np.arange(len(index)) < len(people), len(index)
    shared = rng.normal(0, 0.8, count) + is_person * rng.normal(0, 0.5, images)[index]
    targets = {"all": TargetList(None, np.bincount(people, minlength=images))}
    for skills in skills_by_recipe:
        own = shared + rng.normal(0, 0.3, count)
        for skill in skills:
            order = np.argsort(-(own + skill * is_person + rng.normal(0, 0.4, count)))
            found = np.where(is_person[order], order, FALSE_POSITIVE)
            cuts = cut_at_each_detection(found)
            yield Matches(
                truth, RULES, index[order], None, None, cuts, targets, {"all": found}, None
            )


def percent(matches):
    return 100 * log_average(matches.curve("all").miss_rates(RULES.reference_fppi))


def coverage(seeds, seed_sd, splits=1, trials=TRIALS):
    rng = np.random.default_rng(0)
    steps, weights = np.polynomial.hermite_e.hermegauss(3)  # for the mean over all seeds
    everything = simulate(rng, in_memory([[]] * 40_000), [s + seed_sd * steps for s in SKILLS])
    first, second = np.reshape(list(map(percent, everything)), (2, 3)) @ weights / weights.sum()
    units, covered = Units.of(truth := in_memory([[]] * IMAGES)), 0
    for trial in range(trials):
        skills, pairs = [rng.normal(skill, seed_sd, seeds) for skill in SKILLS], []
        for _ in range(splits):
            runs = list(simulate(rng, truth, skills))
            rates = np.split(np.array(list(map(percent, runs))), 2)
            resampled = np.split(resampled_percent(runs, units, 50, trial)["all"], 2)
            pairs.append(tuple(map(Seeded, rates, resampled, [units] * 2)))
        low, high = difference_interval(pairs)
        covered += low <= second - first <= high
    return covered / trials


@pytest.mark.parametrize(("seeds", "seed_sd", "splits"), [(3, 0.15, 1), (2, 0.05, 1), (3, 0.05, 2)])
def test_it_covers_the_truth_about_95_times_in_100(seeds, seed_sd, splits):
    assert coverage(seeds, seed_sd, splits) == pytest.approx(0.95, abs=0.04)


def test_with_the_same_images_for_ever_it_is_welchs_interval():
    units = Units.of(in_memory([[]] * 50))
    first, second = (
        Seeded(rates, np.tile(rates[:, None], 9), units)
        for rates in np.array([[9.0, 10, 11], [14, 15, 16]])
    )
    margin = 2.7764 * (2 / 3) ** 0.5  # Student's t with 4 degrees of freedom
    assert difference_interval([(first, second)]) == pytest.approx((5 - margin, 5 + margin), 1e-4)
