"""From ranked outcomes to a curve, and from the curve to MR and AP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from widerperson.data import Floats, Ints
from widerperson.evaluation.matching import FALSE_POSITIVE

T = TypeVar("T", np.int64, np.float64)


@dataclass(frozen=True, eq=False)
class Curve:
    """Counts at each point, from the strictest threshold down. There may be no points."""

    true_positives: Ints
    false_positives: Ints
    targets: int  # at least 1
    images: int
    reads_ahead: bool = False  # CrowdHuman's way to read the curve; see `miss_rates`

    @classmethod
    def of(
        cls, found: Ints, cuts: Ints, targets: int, images: int, reads_ahead: bool = False
    ) -> "Curve":
        """From a matcher's ranked outcomes, with a point for each number of them in `cuts`."""
        true, false = (
            np.concatenate([[0], np.cumsum(is_kind)])[cuts]
            for is_kind in (found >= 0, found == FALSE_POSITIVE)
        )
        return cls(true, false, targets, images, reads_ahead)

    @property
    def recall(self) -> Floats:
        return self.true_positives / self.targets

    @property
    def fppi(self) -> Floats:
        return self.false_positives / self.images

    def miss_rates(self, reference_fppi: Sequence[float]) -> Floats:
        """At the last point whose FPPI is at most each reference; 1 where there is none.

        With `reads_ahead`, at the first point whose FPPI is at least that, or else the last.
        """
        return 1 - self.at_references(self.recall, reference_fppi)

    def lowest_miss_rates(self, fppi: Sequence[float]) -> Floats:
        """The best that stays within each FPPI, under any protocol. This is what plots show."""
        return replace(self, reads_ahead=False).miss_rates(fppi)

    def at_references(self, values: NDArray[T], reference_fppi: Sequence[float]) -> NDArray[T]:
        """Of a value for each point, those at which `miss_rates` reads the curve; else 0."""
        if self.reads_ahead:
            points = (np.searchsorted(self.fppi, reference_fppi) + 1).clip(max=len(values))
        else:
            points = np.searchsorted(self.fppi, reference_fppi, side="right")
        return np.insert(values, 0, 0)[points]

    def average_precision(self) -> float:
        """All-point VOC AP: the area under the best precision at that recall or beyond."""
        precision = self.true_positives / np.maximum(self.true_positives + self.false_positives, 1)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float(np.sum(np.diff(self.recall, prepend=0) * envelope))

    def trapezoid_precision(self) -> float:
        """CrowdHuman's AP: the area under the raw points, from the first of them."""
        accepted = self.true_positives + self.false_positives
        precision = self.true_positives[accepted > 0] / accepted[accepted > 0]
        heights = (precision[1:] + precision[:-1]) / 2
        return float(np.sum(np.diff(self.recall[accepted > 0]) * heights))


def log_average(miss_rates: Floats) -> float:
    """The geometric mean, with no epsilon: one miss rate of 0 makes it 0.

    >>> round(log_average(np.array([0.1, 0.4])), 6)
    0.2
    """
    return float(np.exp(np.log(miss_rates).mean())) if miss_rates.all() else 0.0


def cut_at_each_detection(ranked_scores: Floats) -> Ints:
    """CityPersons' curve: a point for each detection, with ties not grouped."""
    return np.arange(1, len(ranked_scores) + 1)


def cut_at_thousandths(ranked_scores: Floats) -> Ints:
    """WiderPerson's curve: a point at each min-max normalised score of 0.999, 0.998, ..., 0.

    The official code normalises in float32, with a maximum that starts at the smallest positive
    number, and compares in float64. Any other precision moves MR by up to 0.04 points. It divides
    by zero when all scores are equal; here they then all pass the first threshold.
    """
    if len(ranked_scores) == 0:
        return np.zeros(0, dtype=np.int64)
    scores = ranked_scores.astype(np.float32)
    low, high = scores[-1], max(scores[0], np.finfo(np.float32).tiny)
    normalised = (scores - low) / (high - low) if high > low else np.ones_like(scores)
    thresholds = 1 - np.arange(1, 1001) / 1000
    return np.searchsorted(-normalised.astype(np.float64), -thresholds, side="right")
