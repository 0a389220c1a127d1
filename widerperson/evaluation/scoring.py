"""Scoring detections against a split under a protocol."""

import logging

import numpy as np

from widerperson.data import Annotations, Detections, Role, read_annotations, read_detections
from widerperson.data.model import Bools, Floats, Ints, TargetList, group_rows
from widerperson.data.names import locate
from widerperson.errors import InputError
from widerperson.evaluation.curves import Curve, log_average
from widerperson.evaluation.matching import Outcome
from widerperson.evaluation.overlap import heights_px
from widerperson.evaluation.protocols import DEFAULT_BY_FORMAT, PROTOCOLS, Protocol, Subset
from widerperson.evaluation.result import Result, SubsetResult
from widerperson.files import StrPath

log = logging.getLogger(__name__)


def evaluate(
    truth: Annotations | StrPath,
    detections: Detections | StrPath,
    *,
    split: str | None = None,
    protocol: Protocol | str | None = None,
    person_category: str | None = None,
    category_id: int | None = None,
) -> Result:
    """Miss rate, AP and recall for each subset of the protocol, which defaults to the dataset's.

    `split` and `person_category` go to `read_annotations`, and `category_id` to `read_detections`,
    where paths are given.
    """
    if not isinstance(truth, Annotations):
        truth = read_annotations(truth, split, person_category)
    if not truth.labelled:
        raise InputError(f"{truth.source}: this split has no annotations to score against.")
    rules = choose_protocol(protocol, truth)
    if not isinstance(detections, Detections):
        detections = read_detections(detections, truth, category_id)

    positions = np.array(locate(detections.image_ids, truth, detections.source), dtype=np.int64)
    image_index = positions[detections.image_index]
    # Equal scores go by image id and then by file order, as in the official tools.
    ranking = np.lexsort((_id_order(truth)[image_index], -detections.scores))
    targets = [_targets(truth, subset, rules) for subset in rules.subsets]
    outcomes, over_cap = _match(
        truth, image_index[ranking], detections.boxes_xyxy[ranking], targets, rules
    )
    cuts = rules.cut(detections.scores[ranking])
    result = Result(
        protocol=rules.name,
        truth_sha256=truth.sha256(),
        images=len(truth.images),
        missing_images=len(truth.images) - len(set(positions.tolist())),
        detections=len(ranking),
        detections_over_cap=over_cap,
        subsets={
            subset.name: _summarise(Curve.of(outcome, cuts, t.count, len(truth.images)), rules)
            for subset, outcome, t in zip(rules.subsets, outcomes, targets, strict=True)
        },
    )
    _warn(result, detections, rules)
    return result


def choose_protocol(protocol: Protocol | str | None, truth: Annotations) -> Protocol:
    if not isinstance(protocol, str):
        return protocol or DEFAULT_BY_FORMAT[truth.format]
    if protocol.lower() not in PROTOCOLS:
        raise InputError(f"No protocol is named {protocol!r}. Choose {' or '.join(PROTOCOLS)}.")
    return PROTOCOLS[protocol.lower()]


def _id_order(truth: Annotations) -> Ints:
    """Each image's rank by id. Numbers go by value, whether or not they are in quotes."""
    keys = [str(image.id).rjust(32, "0") for image in truth.images]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _continuous(boxes_xyxy: Floats, rules: Protocol) -> Floats:
    return boxes_xyxy + np.array([0, 0, 1, 1]) * rules.inclusive_corners


def _targets(truth: Annotations, subset: Subset, rules: Protocol) -> TargetList:
    if rules.uses_target_lists and subset.name in truth.target_lists:
        return truth.target_lists[subset.name]
    heights = heights_px(_continuous(truth.boxes_xyxy, rules))
    is_target = (
        (truth.roles == Role.PERSON)
        & (subset.min_height_px <= heights)
        & (heights <= subset.max_height_px)
        & (subset.min_visibility <= truth.visibility)
        & (truth.visibility <= subset.max_visibility)
    )
    return TargetList(is_target, int(is_target.sum()))


def _within_height(boxes_xyxy: Floats, subset: Subset, rules: Protocol) -> Bools:
    if rules.height_slack is None:
        return np.ones(len(boxes_xyxy), dtype=bool)
    heights, slack = heights_px(boxes_xyxy), rules.height_slack
    return (subset.min_height_px / slack <= heights) & (heights < subset.max_height_px * slack)


def _match(
    truth: Annotations,
    image_index: Ints,
    ranked_xyxy: Floats,
    targets: list[TargetList],
    rules: Protocol,
) -> tuple[Ints, int]:
    """Each ranked detection's Outcome in each subset, and how many the cap left out."""
    found, boxes = _continuous(ranked_xyxy, rules), _continuous(truth.boxes_xyxy, rules)
    is_target = np.stack([subset.is_target for subset in targets])
    counts = np.stack([_within_height(found, subset, rules) for subset in rules.subsets])
    outcomes = np.full(counts.shape, Outcome.DROPPED)
    over_cap = 0
    by_image = zip(group_rows(image_index, len(truth.images)), truth.rows_by_image(), strict=True)
    for all_found, all_rows in by_image:
        kept = all_found[: rules.max_detections_per_image]
        over_cap += len(all_found) - len(kept)
        rows = all_rows[truth.roles[all_rows] != Role.BACKGROUND]
        outcomes[:, kept] = rules.match(
            found[kept], boxes[rows], is_target[:, rows], counts[:, kept]
        )
    return outcomes, over_cap


def _summarise(curve: Curve, rules: Protocol) -> SubsetResult:
    if curve.targets == 0:
        return SubsetResult(targets=0)
    miss_rates = curve.miss_rates(rules.reference_fppi)
    return SubsetResult(
        targets=curve.targets,
        mr_percent=100 * log_average(miss_rates),
        ap_percent=100 * curve.average_precision(),
        recall_percent=100 * float(curve.recall.max(initial=0)),
        miss_rates=miss_rates.tolist(),
        curve=curve,
    )


def _warn(result: Result, detections: Detections, rules: Protocol) -> None:
    if result.detections == 0:
        log.warning(
            "There are no detections, so every target is missed. Is the detector trained, and "
            "its score threshold low enough?"
        )
    elif {subset.recall_percent for subset in result.subsets.values() if subset.targets} == {0}:
        small = detections.boxes_xyxy.max() <= 2
        units = "These look like fractions of it." if small else "Is the box format right?"
        log.warning("No target was found. Boxes must be in pixels of the original image. %s", units)
    if result.detections and result.missing_images:
        log.warning(
            "%d of %d images are not in %s, and count as having no detections.",
            *(result.missing_images, result.images, detections.source),
        )
    if result.detections_over_cap:
        log.warning(
            "The %s protocol keeps the best %d detections of an image; %d were left out.",
            *(rules.name, rules.max_detections_per_image, result.detections_over_cap),
        )
