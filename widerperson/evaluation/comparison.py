"""Several detectors on one split: each one's MR with an interval, and whether they differ."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from widerperson.data import Annotations, Detections
from widerperson.data.names import distinct_labels
from widerperson.errors import InputError
from widerperson.evaluation.bootstrap import why_no_interval
from widerperson.evaluation.intervals import (
    DEFAULT_RESAMPLES,
    MIN_IMAGES,
    Interval,
    check_resampling,
    interval_around,
    p_value,
    resampled_percent,
)
from widerperson.evaluation.protocols import Protocol, choose_protocol
from widerperson.evaluation.published import Published, checked_rows, paper_rows
from widerperson.evaluation.result import VERSIONS, Result
from widerperson.evaluation.scoring import evaluate, in_groups, labelled_truth
from widerperson.evaluation.subsets import Subset
from widerperson.evaluation.units import Units
from widerperson.files import StrPath

log = logging.getLogger(__name__)

Reasons = Mapping[tuple[str, str], str]  # by detector and subset
Named = Mapping[str, Detections | StrPath] | Sequence[StrPath]


@dataclass(frozen=True)
class Difference:
    """The second detector's MR minus the first's, in points: negative if the second is better."""

    first: str
    second: str
    subset: str
    points: float
    interval_points: Interval | None  # None where resampling says nothing of it
    p_value: float | None  # two-sided; never under 2 / (resamples + 1)
    better: str | None  # None where the interval includes 0, or the images are too few


@dataclass(frozen=True)
class Comparison:
    results: Mapping[str, Result]  # by detector
    intervals_percent: Mapping[str, Mapping[str, Interval]]  # by detector, then subset that has one
    differences: Sequence[Difference]
    resamples: int
    seed: int
    units: Units
    published: Sequence[Published] = ()  # shown beside the results, and not measured
    no_interval: Reasons = field(default_factory=dict)
    by: str | None = None  # the key by which the images are in `groups`
    groups: Mapping[str, "Comparison"] = field(default_factory=dict)  # by that key's value

    @classmethod
    def of(
        cls,
        results: Mapping[str, Result],
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = 0,
        by: str | None = None,
    ) -> "Comparison":
        """Bootstrap results on one split. All get the same resamples, which pairs them."""
        check_resampling(resamples, seed)
        if len({(r.truth_sha256, r.matches.rules) for r in results.values()}) != 1:
            raise InputError("Compare one or more results, all on one split under one protocol.")
        shared = next(iter(results.values()))
        units = Units.of(shared.matches.truth)
        rates = resampled_percent([r.matches for r in results.values()], units, resamples, seed)
        intervals: dict[str, dict[str, Interval]] = {name: {} for name in results}
        differences, no_interval = [], {}
        for subset, table in rates.items():
            by_detector = dict(zip(results, table, strict=True))
            scored = {name: each.subsets[subset] for name, each in results.items()}
            percent = {name: each.mr_percent or 0 for name, each in scored.items()}
            for name, resampled in {} if units.is_one_video else by_detector.items():
                if why := why_no_interval(percent[name], resampled):
                    no_interval[name, subset] = why
                else:
                    intervals[name][subset] = interval_around(percent[name], resampled, units)
            for first, second in combinations(results, 2):
                points = percent[second] - percent[first]
                gaps = by_detector[second] - by_detector[first]
                interval, p, better = None, None, None
                varies = subset in intervals[first] or subset in intervals[second]
                if varies and not (scored[first].hides_misses or scored[second].hides_misses):
                    interval = interval_around(points, gaps, units, least=-100)
                if interval and shared.images >= MIN_IMAGES:
                    p = p_value(points, gaps, units)
                    better = second if interval[1] < 0 else first if interval[0] > 0 else None
                differences.append(Difference(first, second, subset, points, interval, p, better))
        groups: dict[str, dict[str, Result]] = defaultdict(dict)
        for name, result in results.items():
            for value, part in in_groups(result, by).items() if by else ():
                groups[value][name] = part
        whole = cls(results, intervals, differences, resamples, seed, units, (), no_interval, by)
        return replace(whole, groups={v: cls.of(own, resamples, seed) for v, own in groups.items()})

    @property
    def any_result(self) -> Result:
        """For what all the results share: the split, the protocol and the targets."""
        return next(iter(self.results.values()))

    def notes_on_intervals(self) -> Iterator[str]:
        """Why a detector has no interval in a subset that has targets."""
        subsets = defaultdict(list)
        for (name, subset), why in self.no_interval.items():
            subsets[name, why].append(subset)
        for (name, why), listed in subsets.items():
            yield f"{name} has no interval on {', '.join(listed)}: {why}."

    def warnings(self) -> Iterator[str]:
        yield from self.units.warnings()
        yield from self.notes_on_intervals()
        images = self.any_result.images
        enough = 100 if self.units.kind == "images" else MIN_IMAGES
        if images < enough and not self.units.is_one_video:
            verdict = ", and no difference is judged" if images < MIN_IMAGES else ""
            yield f"With only {images} images, the intervals are too narrow{verdict}."

    def to_dict(self) -> dict[str, Any]:
        """The object that `compare --json` prints."""
        shared = ("dataset", "split", "protocol", "truth_sha256", "images")
        groups = {value: each.to_dict() for value, each in self.groups.items()}
        detectors = {}
        for name, result in self.results.items():
            own = {k: v for k, v in result.to_dict().items() if k not in (*shared, *VERSIONS)}
            for subset, figures in own["subsets"].items():
                interval = self.intervals_percent[name].get(subset)
                figures["mr_interval_percent"] = interval and list(interval)
                if why := self.no_interval.get((name, subset)):
                    figures["no_interval"] = why
            detectors[name] = own
        return {
            **VERSIONS,
            **{key: value for key, value in self.any_result.to_dict().items() if key in shared},
            "resamples": self.resamples,
            "seed": self.seed,
            "resampled": {"unit": self.units.kind, "count": self.units.count},
            "detectors": detectors,
            "differences": [
                asdict(each)
                | {"interval_points": each.interval_points and list(each.interval_points)}
                for each in self.differences
            ],
            "published": list(map(asdict, self.published)),
            **({"by": self.by, "groups": groups} if self.by else {}),
        }


def compare(
    truth: Annotations | StrPath,
    detections: Named,
    *,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
    split: str | None = None,
    protocol: Protocol | str | None = None,
    subsets: Iterable[Subset | str] = (),
    person_category: str | None = None,
    category_id: int | None = None,
    published: Iterable[Published | str] = (),
    paper: bool = False,
    by: str | None = None,
) -> Comparison:
    """Test whether detectors differ, as in `compare("WiderPerson", ["a.zip", "b.zip"])`.

    Args:
        detections: by name; or a list of paths, which are then named by their files.
        published: figures from papers to show beside these, as in `"CSP:reasonable=11.0"`.
        paper: show the WiderPerson paper's too. It is an error unless they are for this split.
        resamples, seed: of the bootstrap, over images or videos. The others are `evaluate`'s.
    """
    check_resampling(resamples, seed)
    truth = labelled_truth(truth, split, person_category)
    rules = choose_protocol(protocol, truth, subsets)
    rows = [*(paper_rows(truth, rules) if paper else ()), *checked_rows(published, rules)]
    results = {
        name: replace(evaluate(truth, found, protocol=rules, category_id=category_id), model=name)
        for name, found in by_name(detections).items()
    }
    comparison = replace(Comparison.of(results, resamples, seed, by), published=rows)
    for warning in comparison.warnings():
        log.warning("%s", warning)
    return comparison


def by_name(detections: Named) -> Mapping[str, Detections | StrPath]:
    if isinstance(detections, Mapping):
        return detections
    if isinstance(detections, str | Path):
        raise InputError(f"Give a list of paths, such as [{str(detections)!r}].")
    return dict(zip(distinct_labels(detections), detections, strict=True))
