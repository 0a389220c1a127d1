"""Scoring detections against a split under a protocol."""

import logging
from collections.abc import Iterable

from widerperson.data import Annotations, Detections, account, read_annotations, read_detections
from widerperson.data.mistakes import check_against
from widerperson.errors import InputError
from widerperson.evaluation.crowded_scores import note_on_scores
from widerperson.evaluation.curves import cut_at_thousandths, log_average
from widerperson.evaluation.jaccard import jaccard_index
from widerperson.evaluation.matches import Matches, match
from widerperson.evaluation.protocols import Protocol, choose_protocol
from widerperson.evaluation.result import Result, SubsetResult
from widerperson.evaluation.subsets import Subset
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
) -> Result:
    """Score detections, as in `evaluate("WiderPerson", "found.zip").subsets["hard"].mr_percent`.

    Args:
        protocol: a name or a `Protocol`; by default the dataset's.
        subsets: further ones to score, such as `["tall:height=200.."]`.
        split, person_category, category_id: as for `read_annotations` and `read_detections`.
    """
    truth = labelled_truth(truth, split, person_category)
    rules = choose_protocol(protocol, truth, subsets)
    return score(truth, checked_detections(detections, truth, category_id), rules)


def score(truth: Annotations, detections: Detections, rules: Protocol) -> Result:
    """`evaluate` for a model's own output, however odd: early in training it can be anything."""
    matches = match(truth, detections, rules)
    read = account.of_detections(detections, truth, matches.image_index, matches.missing_images)
    has_steps = rules.cut is cut_at_thousandths
    result = Result(
        protocol=rules.name,
        truth_sha256=truth.sha256(),
        images=len(truth.images),
        missing_images=matches.missing_images,
        detections=len(matches.scores),
        detections_over_cap=matches.over_cap,
        subsets={subset.name: _summarise(matches, subset) for subset in rules.subsets},
        matches=matches,
        account={"annotations": account.of_annotations(truth), "detections": read},
        note_on_scores=note_on_scores(matches, detections) if has_steps else None,
    )
    read.tell(detections.source, already_told=detections.notes)
    for warning in result.doubts():
        log.warning("%s: %s", detections.source, warning)
    return result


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
    )
