"""Detections matched against a whole split. Every figure is worked out from this, and it is the
one slow step, so it happens once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from widerperson.data import Annotations, Bools, Detections, Floats, Ints, Role
from widerperson.data.annotations import TargetList
from widerperson.data.boxes import group_rows
from widerperson.data.images.sizes import detected_sizes_wh
from widerperson.data.names import id_ranks, locate
from widerperson.evaluation.curves import Curve
from widerperson.evaluation.matching import SplitBoxes
from widerperson.evaluation.overlap import heights_px
from widerperson.evaluation.protocols import Protocol


@dataclass(frozen=True, eq=False)
class Matches:
    """Columns have a row for each detection, from the best score down.

    Where the rules clip boxes to the image, the truth's and the detections' are clipped here.
    """

    truth: Annotations
    rules: Protocol
    image_index: Ints  # into `truth.images`
    boxes_xyxy: Floats  # with the corners that they were given
    scores: Floats
    cuts: Ints  # how many detections each point of a curve accepts
    targets: Mapping[str, TargetList]  # by subset
    found: Mapping[str, Ints]  # by subset: a row of `truth`, FALSE_POSITIVE or DROPPED
    is_missing: Bools  # (images,): those that the detections do not mention

    @property
    def missing_images(self) -> int:
        return int(self.is_missing.sum())

    @property
    def over_cap(self) -> int:
        """How many detections the protocol's cap on each image left out."""
        cap = self.rules.max_detections_per_image
        return int((np.bincount(self.image_index) - cap).clip(0).sum()) if cap else 0

    def of_images(self, keep: Bools) -> "Matches":
        """What matching only these images would give, since each image is matched alone."""
        ranks, rows = keep[self.image_index], keep[self.truth.image_index]
        kept_row = np.append(np.cumsum(rows) - 1, 0)
        return Matches(
            self.truth.of_images(keep),
            self.rules,
            (np.cumsum(keep) - 1)[self.image_index[ranks]],
            self.boxes_xyxy[ranks],
            self.scores[ranks],
            self.rules.cut(self.scores[ranks]),
            {n: TargetList(t.is_target[rows], t.per_image[keep]) for n, t in self.targets.items()},
            {n: np.where(f < 0, f, kept_row[f.clip(0)])[ranks] for n, f in self.found.items()},
            self.is_missing[keep],
        )

    def curve(self, subset: str, found: Ints | None = None) -> Curve:
        """The subset's curve, or what it would be with other outcomes."""
        outcomes = self.found[subset] if found is None else found
        targets, images = self.targets[subset].count, len(self.truth.images)
        return Curve.of(outcomes, self.cuts, targets, images, self.rules.reads_ahead)

    def by_image(self) -> Iterator[tuple[Ints, Ints]]:
        """Each image's detections, and its rows of `truth` that are not background."""
        truth = self.truth
        detections = group_rows(self.image_index, len(truth.images))
        for ranks, rows in zip(detections, truth.rows_by_image(), strict=True):
            yield ranks, rows[truth.roles[rows] != Role.BACKGROUND]


def match(truth: Annotations, detections: Detections, rules: Protocol) -> Matches:
    positions = locate(detections.image_ids, truth, detections.source)
    image_index = detections.index_into(positions)
    # Equal scores go by image and then by file order, as in the official tools.
    turns = image_index if rules.ties_go_to_first else id_ranks(truth)[image_index]
    ranking = np.lexsort((turns, -detections.scores))
    image_index, boxes_xyxy = image_index[ranking], detections.boxes_xyxy.take(ranking, 0)

    targets = {subset.name: rules.targets(truth, subset) for subset in rules.subsets}
    if rules.clips_boxes:
        known = detected_sizes_wh(truth, detections)
        # An image of unknown size has no detections, so its people are missed wherever they end.
        sizes_wh = np.array([known.get(at, (np.inf, np.inf)) for at in range(len(truth.images))])
        truth = replace(truth, boxes_xyxy=_clipped(truth.boxes_xyxy, sizes_wh[truth.image_index]))
        boxes_xyxy = _clipped(boxes_xyxy, sizes_wh[image_index])
    shaped, rows = rules.shaped(boxes_xyxy), np.flatnonzero(truth.roles != Role.BACKGROUND)
    heights, annotated = heights_px(shaped), truth.boxes_xyxy.take(rows, 0)
    is_within_cap = _are_within(rules.max_detections_per_image, image_index)
    split = SplitBoxes(
        detections=shaped,
        detection_images=image_index,
        counts=np.stack(
            [rules.scored(heights, subset) & is_within_cap for subset in rules.subsets]
        ),
        images=truth.image_index[rows],
        is_target=np.stack([listed.is_target[rows] for listed in targets.values()]),
        as_targets=rules.shaped(annotated),
        as_ignored=rules.continuous(annotated),
        min_overlap=rules.least_overlap,
        first_on_a_tie=rules.ties_go_to_first,
    )
    found = rules.match(split)
    found[found >= 0] = rows[found[found >= 0]]
    return Matches(
        truth,
        rules,
        image_index,
        boxes_xyxy,
        scores=detections.scores[ranking],
        cuts=rules.cut(detections.scores[ranking]),
        targets=targets,
        found=dict(zip(targets, found, strict=True)),
        is_missing=~np.isin(np.arange(len(truth.images)), positions),
    )


def _clipped(boxes_xyxy: Floats, sizes_wh: Floats) -> Floats:
    """As in CrowdHuman's evaluator, a box starts at the image's last pixel at the latest."""
    return boxes_xyxy.clip(0, np.hstack([sizes_wh - 1, sizes_wh]))


def _are_within(cap: int | None, image_index: Ints) -> Bools:
    """Which rows are among the first `cap` of their image."""
    is_within = np.ones(len(image_index), dtype=bool)
    for image in np.flatnonzero(np.bincount(image_index) > (cap or np.inf)):
        is_within[np.flatnonzero(image_index == image)[cap:]] = False
    return is_within
