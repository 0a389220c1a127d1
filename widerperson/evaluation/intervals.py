"""95% intervals of MR, and of differences in MR: over a split's images, and over seeds too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widerperson.data import Floats
from widerperson.errors import InputError
from widerperson.evaluation.bootstrap import ResampledMissRate, draw_images, percentile_interval
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.units import Units

DEFAULT_RESAMPLES = 1000
MIN_RESAMPLES, MAX_RESAMPLES = 100, 100_000
MIN_IMAGES = 20  # resamples of fewer are too alike to judge a difference by
Interval = tuple[float, float]  # 95%


def check_resampling(resamples: int, seed: int) -> None:
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES:
        raise InputError(f"Resamples must number {MIN_RESAMPLES} to {MAX_RESAMPLES:,}.")
    if seed < 0:
        raise InputError("The seed must be 0 or more.")


def resampled_percent(
    detectors: Sequence[Matches], units: Units, resamples: int = DEFAULT_RESAMPLES, seed: int = 0
) -> dict[str, Floats]:
    """For each subset with targets, MR as (detectors, resamples that hold a target).

    All get the same resamples, which pairs them.
    """
    subsets = [name for name, targets in detectors[0].targets.items() if targets.count]
    rates = {name: [ResampledMissRate(each, name) for each in detectors] for name in subsets}
    blocks: dict[str, list[Floats]] = {name: [] for name in subsets}
    for draws in draw_images(units.count, resamples, np.random.default_rng(seed)):
        by_image = draws.take(units.index, 1)
        for name in subsets:
            block = np.array([100 * rate(by_image) for rate in rates[name]])
            blocks[name].append(block[:, ~np.isnan(block[0])])
    return {name: np.hstack(blocks[name]) for name in subsets}


def interval_around(value: float, resampled: Floats, units: Units, least: float = 0) -> Interval:
    """Percentiles of the resamples for images. Videos are few, and need Student's t."""
    if units.kind == "images":
        return percentile_interval(resampled)
    margin = units.margin(resampled)
    return max(least, value - margin), min(100.0, value + margin)


def p_value(points: float, gaps: Floats, units: Units) -> float:
    if units.kind == "images" or not (error := units.standard_error(gaps)):
        tail = min(np.count_nonzero(gaps <= 0), np.count_nonzero(gaps >= 0))
        return min(1.0, 2 * (int(tail) + 1) / (len(gaps) + 1))
    from scipy.special import stdtr  # slow to import

    tail_share = float(stdtr(units.degrees_of_freedom, -abs(points) / error))
    return 2 * max(tail_share, 1 / (len(gaps) + 1))


@dataclass(frozen=True, eq=False)
class Seeded:
    """One recipe's MR on one split, for each of its seeds."""

    by_seed: Floats  # (seeds,)
    resampled: Floats  # (seeds, resamples)
    units: Units


def difference_interval(pairs: Sequence[tuple[Seeded, Seeded]]) -> Interval:
    """Of the second recipe's mean MR minus the first's, averaged over the splits in `pairs`.

    It allows for other images and for other seeds. The variance from the images is that of the
    paired resamples, and the seeds add theirs, as in Welch's test. Both hold the part by which
    seeds differ from image to image, so that is taken out of the first. Each counts with its own
    degrees of freedom (Satterthwaite).
    """
    from scipy.special import stdtrit  # slow to import

    parts = []  # a variance, and its degrees of freedom
    for first, second in pairs:
        gaps = second.resampled.mean(axis=0) - first.resampled.mean(axis=0)
        twice = _interaction(first) + _interaction(second)
        shared = max(0, first.units.standard_error(gaps) ** 2 - twice)
        parts.append((shared / len(pairs) ** 2, first.units.degrees_of_freedom))
    means = []
    for splits in zip(*pairs, strict=True):
        by_seed = np.mean([each.by_seed for each in splits], axis=0)
        means.append(by_seed.mean())
        if (seeds := len(by_seed)) > 1:
            least = sum(map(_interaction, splits)) / len(pairs) ** 2
            parts.append((max(least, by_seed.var(ddof=1) / seeds), seeds - 1))
    variances, freedoms = np.transpose(parts)
    total, points = variances.sum(), float(means[1] - means[0])
    freedom = total**2 / (variances**2 / freedoms).sum() if total else 1
    margin = float(stdtrit(freedom, 0.975) * total**0.5)
    return max(-100.0, points - margin), min(100.0, points + margin)


def _interaction(recipe: Seeded) -> float:
    """The variance that its mean has because each seed errs on other images."""
    if (seeds := len(recipe.by_seed)) == 1:
        return 0
    apart = recipe.resampled - recipe.resampled.mean(axis=0)
    return sum(recipe.units.standard_error(each) ** 2 for each in apart) / (seeds * (seeds - 1))
