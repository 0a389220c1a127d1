"""Scoring detections against a split under a protocol."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from widerperson.data import Annotations, Detections, account, read_annotations, read_detections
from widerperson.data.mistakes import check_against
from widerperson.data.names import distinct_labels
from widerperson.errors import InputError
from widerperson.evaluation.bootstrap import why_no_interval
from widerperson.evaluation.crowded_scores import note_on_scores
from widerperson.evaluation.curves import cut_at_thousandths, log_average
from widerperson.evaluation.groups import image_groups
from widerperson.evaluation.intervals import interval_around, resampled_percent
from widerperson.evaluation.jaccard import jaccard_index
from widerperson.evaluation.matches import Matches, match
from widerperson.evaluation.operating_points import operating_points
from widerperson.evaluation.protocols import Protocol, choose_protocol
from widerperson.evaluation.result import Result, SubsetResult
from widerperson.evaluation.subsets import Subset
from widerperson.evaluation.units import Units
from widerperson.files import StrPath

log = logging.getLogger(__name__)


def evaluate(
    truth: Annotations | StrPath,
    detections: Detections | StrPath,
    *,
    split: str | None = None,
    protocol: Protocol | str | None = None,
    subsets: Iterable[Subset | str] = (),
    person_category: str | None = None,
    category_id: int | None = None,
    by: str | None = None,
) -> Result:
    """Score detections, as in `evaluate("WiderPerson", "found.zip").subsets["hard"].mr_percent`.

    Args:
        protocol: a name or a `Protocol`; by default the dataset's.
        subsets: further ones to score, such as `["tall:height=200.."]`.
        split, person_category, category_id: as for `read_annotations` and `read_detections`.
        by: also score groups of images: `sequence`, `folder` or a key of their COCO records.
    """
    truth = labelled_truth(truth, split, person_category)
    rules = choose_protocol(protocol, truth, subsets)
    result = score(truth, checked_detections(detections, truth, category_id), rules)
    name = None if isinstance(detections, Detections) else distinct_labels([detections])[0]
    return grouped(replace(result, model=name), by)


def score(truth: Annotations, detections: Detections, rules: Protocol) -> Result:
    """`evaluate` for a model's own output, however odd: early in training it can be anything."""
    matches = match(truth, detections, rules)
    read = account.of_detections(detections, truth, matches.image_index, matches.missing_images)
    has_steps = rules.cut is cut_at_thousandths
    result = replace(
        _result_of(matches, truth),
        account={"annotations": account.of_annotations(truth), "detections": read},
        note_on_scores=note_on_scores(matches, detections) if has_steps else None,
    )
    read.tell(detections.source, already_told=detections.notes)
    for warning in result.doubts():
        log.warning("%s: %s", detections.source, warning)
    return result


def grouped(result: Result, by: str | None) -> Result:
    """With a result for each group of images, which is what scoring those alone gives."""
    if not by:
        return result
    groups = {value: _with_intervals(each) for value, each in in_groups(result, by).items()}
    return replace(result, by=by, groups=groups)


def in_groups(result: Result, by: str) -> dict[str, Result]:
    masks = image_groups(result.matches.truth, by)
    parts = {value: result.matches.of_images(keep) for value, keep in masks.items()}
    return {
        value: replace(
            _result_of(part, part.truth), model=result.model, input_size=result.input_size
        )
        for value, part in parts.items()
    }


def checked_detections(
    detections: Detections | StrPath, truth: Annotations, category_id: int | None
) -> Detections:
    if not isinstance(detections, Detections):
        detections = read_detections(detections, truth, category_id)
    check_against(truth, detections)
    return detections


def labelled_truth(
    truth: Annotations | StrPath, split: str | None, person_category: str | None
) -> Annotations:
    if not isinstance(truth, Annotations):
        truth = read_annotations(truth, split, person_category)
    if not truth.labelled:
        raise InputError(f"{truth.source}: this split has no annotations to score against.")
    return truth


def _result_of(matches: Matches, truth: Annotations) -> Result:
    """`truth` is as it was read, where that of `matches` may be clipped."""
    return Result(
        protocol=matches.rules.name,
        truth_sha256=truth.sha256(),
        images=len(truth.images),
        missing_images=matches.missing_images,
        detections=len(matches.scores),
        detections_over_cap=matches.over_cap,
        subsets={subset.name: _summarise(matches, subset) for subset in matches.rules.subsets},
        matches=matches,
    )


def _with_intervals(result: Result) -> Result:
    units, subsets = Units.of(result.matches.truth), dict(result.subsets)
    for name, [resampled] in resampled_percent([result.matches], units).items():
        if not why_no_interval(percent := subsets[name].mr_percent or 0, resampled):
            interval = interval_around(percent, resampled, units)
            subsets[name] = replace(subsets[name], mr_interval_percent=interval)
    return replace(result, subsets=subsets)


def _summarise(matches: Matches, subset: Subset) -> SubsetResult:
    curve = matches.curve(subset.name)
    if curve.targets == 0:
        return SubsetResult(targets=0, definition=subset.describe())
    miss_rates = curve.miss_rates(matches.rules.reference_fppi)
    has_index = matches.rules.has_jaccard_index
    return SubsetResult(
        targets=curve.targets,
        definition=subset.describe(),
        mr_percent=100 * log_average(miss_rates),
        ap_percent=100 * matches.rules.average_precision(curve),
        recall_percent=100 * float(curve.recall.max(initial=0)),
        miss_rates=miss_rates.tolist(),
        curve=curve,
        ji_percent=100 * jaccard_index(matches, subset.name) if has_index else None,
        operating_points=operating_points(matches, subset.name),
    )
