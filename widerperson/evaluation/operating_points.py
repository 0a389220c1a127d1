"""What a score threshold gives: the people missed, and the false positives that come with them."""

from dataclasses import dataclass

import numpy as np

from widerperson.evaluation.curves import Curve
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import DROPPED

BEST_F1 = "best_f1"
_BUDGETS_FPPI = {"fppi_0.1": 0.1, "fppi_1": 1.0}


@dataclass(frozen=True)
class OperatingPoint:
    """Of the detections with this `score` or more. It is None where no detection can be kept."""

    score: float | None = None
    missed_percent: float = 100.0
    fppi: float = 0.0
    f1_percent: float = 0.0


def operating_points(matches: Matches, subset: str) -> dict[str, OperatingPoint]:
    """The lowest thresholds that stay within 0.1 and 1 FPPI, and the highest with the best F1.

    No threshold parts equal scores, so those are kept or dropped together under every protocol.
    """
    counts = matches.found[subset] != DROPPED
    found, scores = matches.found[subset][counts], matches.scores[counts]
    cuts = np.flatnonzero(np.diff(scores, append=-np.inf)) + 1
    curve = Curve.of(found, cuts, matches.targets[subset].count, len(matches.truth.images))
    f1, fppi = 2 * curve.true_positives / (cuts + curve.targets), curve.fppi

    def point(at: int) -> OperatingPoint:
        if at < 0:
            return OperatingPoint()
        missed = 1 - curve.true_positives[at] / curve.targets
        return OperatingPoint(
            *map(float, (scores[cuts[at] - 1], 100 * missed, fppi[at], 100 * f1[at]))
        )

    within = {name: int(np.sum(fppi <= most)) - 1 for name, most in _BUDGETS_FPPI.items()}
    best = int(f1.argmax()) if f1.any() else -1
    return {name: point(at) for name, at in (within | {BEST_F1: best}).items()}
