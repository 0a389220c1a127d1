"""Detections matched against a whole split. Every figure is worked out from this, and it is the
one slow step, so it happens once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from widerperson.data import Annotations, Detections, Role
from widerperson.data.model import Floats, Ints, TargetList, group_rows
from widerperson.data.names import id_ranks, locate
from widerperson.evaluation.curves import Curve
from widerperson.evaluation.matching import DROPPED, Scene
from widerperson.evaluation.overlap import heights_px
from widerperson.evaluation.protocols import Protocol


@dataclass(frozen=True, eq=False)
class Matches:
    """Columns have a row for each detection, from the best score down."""

    truth: Annotations
    rules: Protocol
    image_index: Ints  # into `truth.images`
    boxes_xyxy: Floats  # as they were given
    scores: Floats
    cuts: Ints  # how many detections each point of a curve accepts
    targets: Mapping[str, TargetList]  # by subset
    found: Mapping[str, Ints]  # by subset: a row of `truth`, FALSE_POSITIVE or DROPPED
    missing_images: int
    over_cap: int

    def curve(self, subset: str, found: Ints | None = None) -> Curve:
        """The subset's curve, or what it would be with other outcomes."""
        outcomes = self.found[subset] if found is None else found
        return Curve.of(outcomes, self.cuts, self.targets[subset].count, len(self.truth.images))

    def by_image(self) -> Iterator[tuple[Ints, Ints]]:
        """Each image's detections, and its rows of `truth` that are not background."""
        return _by_image(self.truth, self.image_index)


def match(truth: Annotations, detections: Detections, rules: Protocol) -> Matches:
    positions = locate(detections.image_ids, truth, detections.source)
    image_index = detections.index_into(positions)
    # Equal scores go by image id and then by file order, as in the official tools.
    ranking = np.lexsort((id_ranks(truth)[image_index], -detections.scores))
    image_index, boxes_xyxy = image_index[ranking], detections.boxes_xyxy[ranking]

    targets = {subset.name: rules.targets(truth, subset) for subset in rules.subsets}
    is_target = np.stack([listed.is_target for listed in targets.values()])
    as_targets, as_ignored = rules.shaped(truth.boxes_xyxy), rules.continuous(truth.boxes_xyxy)
    shaped = rules.shaped(boxes_xyxy)
    heights = heights_px(shaped)
    counts = np.stack([rules.scored(heights, subset) for subset in rules.subsets])

    found, over_cap = np.full(counts.shape, DROPPED), 0
    for ranks, rows in _by_image(truth, image_index):
        kept = ranks[: rules.max_detections_per_image]
        over_cap += len(ranks) - len(kept)
        scene = Scene(
            shaped[kept],
            counts[:, kept],
            is_target[:, rows],
            as_targets[rows],
            as_ignored[rows],
            rules.min_overlap,
        )
        outcomes = rules.match(scene)
        outcomes[outcomes >= 0] = rows[outcomes[outcomes >= 0]]
        found[:, kept] = outcomes
    return Matches(
        truth,
        rules,
        image_index,
        boxes_xyxy,
        scores=detections.scores[ranking],
        cuts=rules.cut(detections.scores[ranking]),
        targets=targets,
        found=dict(zip(targets, found, strict=True)),
        missing_images=len(truth.images) - len(set(positions)),
        over_cap=over_cap,
    )


def _by_image(truth: Annotations, image_index: Ints) -> Iterator[tuple[Ints, Ints]]:
    detections = group_rows(image_index, len(truth.images))
    for ranks, rows in zip(detections, truth.rows_by_image(), strict=True):
        yield ranks, rows[truth.roles[rows] != Role.BACKGROUND]
