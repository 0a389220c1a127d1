"""Where a detector's errors are, and what mending each kind would be worth."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np

from widerperson.analysis import error_kinds
from widerperson.analysis.error_kinds import FalsePositive, Miss
from widerperson.data import Bools, Floats, Ints, Role
from widerperson.errors import InputError
from widerperson.evaluation import Result
from widerperson.evaluation.curves import log_average
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import DROPPED
from widerperson.evaluation.overlap import heights_px

HEIGHT_EDGES_PX = (0, 20, 30, 50, 75, 100, 150, 200, 300, inf)
DENSITY_EDGES = (1, 2, 3, 5, 10, 20, 30, 50, inf)  # pedestrians in an image, as in Table III
_NEVER = np.iinfo(np.int64).max  # the rank at which an unfound target is found


@dataclass(frozen=True)
class Cost:
    count: int  # at the last reference, 1 FPPI
    mr_if_fixed_percent: float


@dataclass(frozen=True)
class Bin:
    """The targets from `low` up to but not including `high`, which is None for the last bin."""

    low: int
    high: int | None
    targets: int
    mr_percent: float  # at the nine score thresholds of the whole subset


@dataclass(frozen=True, eq=False)
class Diagnosis:
    subset: str
    mr_percent: float
    false_positives: Mapping[str, Cost]
    misses: Mapping[str, Cost]
    by_height: Sequence[Bin]
    by_density: Sequence[Bin]
    matches: Matches = field(repr=False)
    accepted: int = field(repr=False)  # how many of the ranked detections 1 FPPI accepts
    false_kinds: Ints = field(repr=False)  # for each ranked detection: FalsePositive or NO_ERROR
    miss_kinds: Ints = field(repr=False)  # for each row of the truth: Miss or NO_ERROR

    def to_dict(self) -> dict[str, Any]:
        return {
            "subset": self.subset,
            "false_positives": {name: asdict(cost) for name, cost in self.false_positives.items()},
            "misses": {name: asdict(cost) for name, cost in self.misses.items()},
            "by_height_px": list(map(asdict, self.by_height)),
            "by_pedestrians_in_image": list(map(asdict, self.by_density)),
        }


def diagnose(result: Result, subset: str | None = None) -> Diagnosis:
    """Sort the errors of a subset, or the widest, as in `diagnose(evaluate(a, b), "hard")`."""
    scored = [name for name, figures in result.subsets.items() if figures.targets]
    widest = (name for name in ("hard", "all", *scored) if name in scored)
    name = subset or next(widest, next(iter(result.subsets)))
    if name not in result.subsets:
        raise InputError(f"No subset is named {name!r}. There are {', '.join(result.subsets)}.")
    if (mr_percent := result.subsets[name].mr_percent) is None:
        raise InputError(f"The subset {name!r} has no targets, and so no errors to sort.")
    matches = result.matches
    truth, rules, found = matches.truth, matches.rules, matches.found[name]
    targets = matches.targets[name]
    curve = matches.curve(name)
    cuts = curve.at_references(matches.cuts, rules.reference_fppi)
    accepted = int(cuts[-1])

    found_at = np.full(len(truth.roles), _NEVER)
    found_at[found[found >= 0]] = np.flatnonzero(found >= 0)
    nearest, overlap = error_kinds.nearest_boxes(matches, name)
    false_kinds = error_kinds.false_positive_kinds(found, overlap, rules.least_overlap)
    is_missed = targets.is_target & (found_at >= accepted)
    owners = np.where(found >= 0, found, nearest)[:accepted]
    miss_kinds = error_kinds.miss_kinds(matches, is_missed, owners)

    def false_cost(kind: FalsePositive) -> Cost:
        fixed = np.where(false_kinds == kind, DROPPED, found)
        if kind == FalsePositive.LOCALISATION:
            fixed = _moved_onto_targets(fixed, false_kinds == kind, nearest, targets.is_target)
        rates = matches.curve(name, fixed).miss_rates(rules.reference_fppi)
        return Cost(int((false_kinds[:accepted] == kind).sum()), 100 * log_average(rates))

    # A listed target that its annotation file lacks has no row, and is missed for no other reason.
    absent = targets.count - int(targets.is_target.sum())
    missed = np.rint(curve.miss_rates(rules.reference_fppi) * targets.count)

    def miss_cost(kind: Miss) -> Cost:
        count = int((miss_kinds == kind).sum()) + absent * (kind == Miss.OTHER)
        return Cost(count, 100 * log_average((missed - count) / targets.count))

    rows = np.flatnonzero(targets.is_target)
    heights = heights_px(rules.continuous(truth.boxes_xyxy[rows]))
    crowds = np.bincount(truth.image_index[truth.roles == Role.PERSON], minlength=len(truth.images))
    return Diagnosis(
        subset=name,
        mr_percent=mr_percent,
        false_positives={key(kind): false_cost(kind) for kind in FalsePositive},
        misses={key(kind): miss_cost(kind) for kind in Miss},
        by_height=_bins(heights, HEIGHT_EDGES_PX, found_at[rows], cuts),
        by_density=_bins(crowds[truth.image_index[rows]], DENSITY_EDGES, found_at[rows], cuts),
        matches=matches,
        accepted=accepted,
        false_kinds=false_kinds,
        miss_kinds=miss_kinds,
    )


def key(kind: IntEnum) -> str:
    return kind.name.lower()


def _moved_onto_targets(found: Ints, is_loose: Bools, nearest: Ints, is_target: Bools) -> Ints:
    """Put loose boxes on their person. The best detection of a target then finds it."""
    claims = found.copy()
    loose = np.flatnonzero(is_loose)
    claims[loose] = np.where(is_target[nearest[loose]], nearest[loose], DROPPED)
    ranks = np.flatnonzero(claims >= 0)
    claims[np.delete(ranks, np.unique(claims[ranks], return_index=True)[1])] = DROPPED
    return claims


def _bins(values: Floats | Ints, edges: Sequence[float], found_at: Ints, cuts: Ints) -> list[Bin]:
    """The bins that hold a target."""
    bins = []
    for low, high in pairwise(edges):
        if len(ranks := found_at[(low <= values) & (values < high)]):
            rate = log_average((ranks[:, None] >= cuts).mean(axis=0))
            bins.append(Bin(int(low), None if high == inf else int(high), len(ranks), 100 * rate))
    return bins
