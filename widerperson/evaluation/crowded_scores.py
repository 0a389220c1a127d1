"""When WiderPerson's thousand thresholds are too coarse for a submission's scores."""

from dataclasses import replace

import numpy as np

from widerperson.data import Detections
from widerperson.evaluation.curves import log_average
from widerperson.evaluation.matches import Matches

MIN_COST_POINTS = 1.0  # of MR; scores that are spread evenly lose about a tenth of this


def note_on_scores(matches: Matches, detections: Detections) -> str | None:
    """Why the official MR is worse than the ranking deserves, if it is by much."""
    scores = matches.scores
    if len(scores) < 2 or (cost := _greatest_cost(matches)) is None:
        return None
    top, bottom = (scores[at] for at in (-(-len(scores) // 20), -1 + len(scores) // -20))
    above, below = scores[0] - top, bottom - scores[-1]
    if max(above, below) > 2 * (top - bottom):
        row = int(detections.scores.argmax() if above > below else detections.scores.argmin())
        cause = (
            f"The score {detections.scores[row]:g} of {detections.place_of(row)} lies far from "
            f"most, which are {bottom:.3g} to {top:.3g}."
        )
    else:
        cause = "Many scores lie very close together."
    return (
        f"{cause} The official rule cuts the range of scores into 1,000 equal steps, which cannot "
        f"tell them apart. With a step at every score, {cost}."
    )


def _greatest_cost(matches: Matches) -> str | None:
    at_every_score = np.flatnonzero(np.diff(matches.scores, append=-np.inf)) + 1
    greatest, text = MIN_COST_POINTS, None
    for name in (name for name, targets in matches.targets.items() if targets.count):
        official, fine = (
            100 * log_average(each.curve(name).miss_rates(matches.rules.reference_fppi))
            for each in (matches, replace(matches, cuts=at_every_score))
        )
        if official - fine > greatest:
            greatest = official - fine
            text = f"MR on {name} would be {fine:.2f}%, not {official:.2f}%"
    return text
