"""How many targets the best N proposals of each image cover (the paper's Fig. 4)."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widerperson.data import Annotations, Floats, Ints
from widerperson.errors import InputError
from widerperson.evaluation.comparison import Named, by_name
from widerperson.evaluation.matches import Matches, match
from widerperson.evaluation.matching import match_free_target
from widerperson.evaluation.protocols import Protocol, choose_protocol
from widerperson.evaluation.result import VERSIONS
from widerperson.evaluation.scoring import checked_detections, labelled_truth
from widerperson.evaluation.subsets import Subset
from widerperson.files import StrPath

log = logging.getLogger(__name__)

BUDGETS = (1, 10, 100, 300, 1000, 2000, 10_000, 100_000)


@dataclass(frozen=True, eq=False)
class Coverage:
    """One method's proposals."""

    most_per_image: int
    missing_images: int
    needed: Mapping[str, Ints]  # by subset: how many proposals it took to cover each covered target


@dataclass(frozen=True, eq=False)
class ProposalRecall:
    truth: Annotations
    rules: Protocol
    targets: Mapping[str, int]  # by subset, for those that have any
    methods: Mapping[str, Coverage]

    @property
    def budgets(self) -> list[int]:
        """Round numbers of proposals, and the most that any image has."""
        most = max(1, *(coverage.most_per_image for coverage in self.methods.values()))
        return [*(budget for budget in BUDGETS if budget < most), most]

    def recall(self, method: str, subset: str, budgets: Iterable[int]) -> Floats:
        """The fraction of targets covered with each number of proposals an image."""
        covered = np.searchsorted(self.methods[method].needed[subset], list(budgets), side="right")
        return covered / self.targets[subset]

    def warnings(self) -> Iterator[str]:
        for name, coverage in self.methods.items():
            if coverage.missing_images:
                yield (
                    f"{name}: {coverage.missing_images:,} of {len(self.truth.images):,} images are "
                    "not in the proposals, and count as having none."
                )

    def to_dict(self) -> dict[str, Any]:
        """The object that `recall --json` prints."""

        def percent(method: str, subset: str) -> dict[str, float]:
            rates = (100 * self.recall(method, subset, self.budgets)).tolist()
            return dict(zip(map(str, self.budgets), rates, strict=True))

        return VERSIONS | {
            "protocol": self.rules.name,
            "truth_sha256": self.truth.sha256(),
            "images": len(self.truth.images),
            "min_iou": self.rules.min_overlap,
            "targets": dict(self.targets),
            "methods": {
                name: {
                    "most_per_image": coverage.most_per_image,
                    "missing_images": coverage.missing_images,
                    "recall_percent": {subset: percent(name, subset) for subset in self.targets},
                }
                for name, coverage in self.methods.items()
            },
        }


def proposal_recall(
    truth: Annotations | StrPath,
    proposals: Named,
    *,
    min_iou: float = 0.5,
    split: str | None = None,
    protocol: Protocol | str | None = None,
    subsets: Iterable[Subset | str] = (),
    person_category: str | None = None,
    category_id: int | None = None,
) -> ProposalRecall:
    """Measure recall by the number of proposals, as in `proposal_recall("Caltech", ["rpn.zip"])`.

    From the best score down, a proposal covers the free target of highest IoU, if that reaches
    `min_iou`. Nothing is capped or filtered by height. The other arguments are `compare`'s.
    """
    if not 0 < min_iou <= 1:
        raise InputError(f"The IoU is {min_iou:g}; it must be above 0 and at most 1.")
    truth = labelled_truth(truth, split, person_category)
    rules = replace(
        choose_protocol(protocol, truth, subsets),
        match=match_free_target,
        min_overlap=min_iou,
        must_exceed_overlap=False,
        max_detections_per_image=None,
        height_slack=None,
    )
    counts = {subset.name: rules.targets(truth, subset).count for subset in rules.subsets}
    if not any(counts.values()):
        raise InputError(f"{truth.source}: has no targets under the {rules.name} protocol.")
    methods = {}
    for name, given in by_name(proposals).items():
        found = checked_detections(given, truth, category_id)
        methods[name] = _coverage(match(truth, found, rules))
    if not methods:
        raise InputError("Give at least one file of proposals.")
    recall = ProposalRecall(truth, rules, {name: n for name, n in counts.items() if n}, methods)
    for warning in recall.warnings():
        log.warning("%s", warning)
    return recall


def _coverage(matches: Matches) -> Coverage:
    place_in_image = np.zeros(len(matches.scores), dtype=np.int64)
    for ranks, _ in matches.by_image():
        place_in_image[ranks] = np.arange(1, len(ranks) + 1)
    needed = {name: np.sort(place_in_image[rows >= 0]) for name, rows in matches.found.items()}
    return Coverage(int(place_in_image.max(initial=0)), matches.missing_images, needed)
