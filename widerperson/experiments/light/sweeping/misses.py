"""People missed and false alarms at one score threshold, and the light that a requirement needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from widerperson.data import Floats, Ints
from widerperson.evaluation.coco_ap import Trial
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import FALSE_POSITIVE
from widerperson.experiments.light.study import Estimate, Resampler

EVERYONE = "all"  # the one subset of a sweep of single people


@dataclass(frozen=True, eq=False)
class Tally:
    """One subset's outcomes at a score threshold, with an entry for each subject of a sweep."""

    targets: Ints
    found: Ints
    false_alarms: Ints

    @classmethod
    def of_images(cls, matches: Matches, subset: str, min_score: float) -> "Tally":
        """Detections are matched from the best down, so those under the score change nothing."""
        outcomes, accepted = matches.found[subset], matches.scores >= min_score
        found, false_alarms = (
            np.bincount(matches.image_index[accepted & kind], minlength=len(matches.truth.images))
            for kind in (outcomes >= 0, outcomes == FALSE_POSITIVE)
        )
        return cls(matches.targets[subset].per_image, found, false_alarms)

    @classmethod
    def of_people(cls, trials: Sequence[Trial], false_alarms: Ints) -> "Tally":
        """At the trials' first threshold, which is an IoU of 0.5."""
        found = np.array([np.count_nonzero(trial.found[0] >= 0) for trial in trials])
        return cls(np.ones_like(found), found, false_alarms)

    def missed_percent(self, resample: Resampler, images: Ints) -> Estimate:
        """The share of the targets that are missed. `images` has each subject's image.

        Resamples of data with no miss have none either, so the bootstrap alone would claim 0 to 0
        from a handful of people. The interval is never narrower than Clopper and Pearson's.
        """
        from scipy.special import betaincinv  # slow to import

        rows = _ratios(100 * (self.targets - self.found), self.targets, resample, most=100)
        people = _distinct_people(self.targets, images, resample.groups)
        missed = rows[0] / 100 * people
        low = betaincinv(missed, people - missed + 1, 0.025) if rows[0] > 0 else 0
        high = betaincinv(missed + 1, people - missed, 0.975) if rows[0] < 100 else 1
        return _widened(Estimate.of(rows), 100 * low, 100 * high)

    def false_alarms_per_image(self, resample: Resampler, images: Ints) -> Estimate:
        """An image counts once, however many subjects it has.

        The interval is never narrower than the exact one of a Poisson count.
        """
        from scipy.special import gammaincinv  # slow to import

        shares = 1 / np.bincount(images)[images]
        count = self.false_alarms @ shares
        rows = _ratios(self.false_alarms * shares, shares, resample, most=np.inf)
        low, high = gammaincinv(count, 0.025) if count else 0, gammaincinv(count + 1, 0.975)
        return _widened(Estimate.of(rows), low / shares.sum(), high / shares.sum())


@dataclass(frozen=True)
class LowestLevel(Estimate):
    """The darkest swept level down to which a limit on misses holds, in electrons.

    `high` is the cautious answer: down to there, each level's whole interval is within the limit.
    `low` is the hopeful one. Each is None if no level qualifies, or there are no intervals.
    """

    # `under`: it holds even at the darkest level. `above`: only in the original exposure.
    lies: Literal["within", "under", "above", "nowhere"]

    @property
    def cautious(self) -> float | None:
        """The level to quote: the bright end of the interval, or without intervals the estimate.

        A stricter limit never makes it darker. None means that no less light is shown to be enough.
        """
        return self.value if self.low is None else self.high

    @classmethod
    def within(
        cls,
        max_percent: float,
        original: Estimate,
        by_level_e: Mapping[float, Estimate],
        full_e: float = np.inf,
    ) -> "LowestLevel":
        """Walk down from the original exposure, and stop at the first level that misses too many.

        Light falls through every level on its way down, so a darker one that passes again does not
        count. Nothing is interpolated, as misses can jump between two levels. A level that
        is no darker than full light, `full_e`, can break the limit but is never the answer.
        """

        def lowest(end: str) -> float | None:
            reached = None
            for electrons, missed in [
                (full_e, original),
                *sorted(by_level_e.items(), reverse=True),
            ]:
                if (percent := getattr(missed, end)) is None or percent > max_percent:
                    break
                reached = electrons if electrons < full_e else None
            return reached

        value, low, high = map(lowest, ("value", "low", "high"))
        if value is not None:
            return cls(value, low, high, "under" if value == min(by_level_e) else "within")
        return cls(None, low, high, "nowhere" if (original.value or 0) > max_percent else "above")


def _ratios(
    counts: Ints | Floats, totals: Ints | Floats, resample: Resampler, most: float
) -> Floats:
    def ratio(draws: Ints) -> Floats:
        weights = draws[:, resample.groups]
        with np.errstate(invalid="ignore"):  # a resample may hold no target
            return weights @ counts / (weights @ totals)

    return resample(ratio, most)


def _distinct_people(targets: Ints, images: Ints, groups: Ints) -> int:
    """Frames of a video and slices of a frame repeat people, so only a group's fullest counts."""
    fullest = np.zeros(groups.max() + 1)
    np.maximum.at(fullest, groups, np.bincount(images, targets)[images])
    return int(fullest.sum())


def _widened(estimate: Estimate, low: float, high: float) -> Estimate:
    if estimate.low is None or estimate.high is None:
        return estimate
    return Estimate(estimate.value, min(estimate.low, float(low)), max(estimate.high, float(high)))
