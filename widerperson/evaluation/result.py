"""What an evaluation gives, and its JSON form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from widerperson.data.account import Account
from widerperson.evaluation.curves import Curve
from widerperson.evaluation.matches import Matches
from widerperson.version import __version__

VERSIONS: dict[str, Any] = {"format_version": 1, "widerperson_version": __version__}


@dataclass(frozen=True)
class SubsetResult:
    """The rates are None for a subset with no targets."""

    targets: int
    definition: str  # the ranges of height and visibility, in words
    mr_percent: float | None = None
    ap_percent: float | None = None
    recall_percent: float | None = None
    miss_rates: list[float] | None = None  # at the protocol's reference FPPI values
    curve: Curve | None = field(default=None, repr=False, compare=False)
    ji_percent: float | None = None  # the Jaccard index, under the protocols that have one


@dataclass(frozen=True)
class Result:
    protocol: str
    truth_sha256: str
    images: int
    missing_images: int  # not mentioned by the detections, so scored as having none
    detections: int
    detections_over_cap: int  # left out by the protocol's cap on each image
    subsets: Mapping[str, SubsetResult]
    matches: Matches = field(repr=False, compare=False)
    coco_ap_percent: Mapping[str, float] | None = None  # by class, for a detector of several
    note_on_scores: str | None = None  # where their spread, and not their order, costs MR
    training_images: int | None = None  # how many of the images the model was trained on
    account: Mapping[str, Account] = field(default_factory=dict, compare=False)  # of each input

    @property
    def coco_map_percent(self) -> float | None:
        return fmean(self.coco_ap_percent.values()) if self.coco_ap_percent else None

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints and `result.json` holds."""
        hidden = ["curve"] if self.matches.rules.has_jaccard_index else ["curve", "ji_percent"]
        subsets = {name: _without(subset, *hidden) for name, subset in self.subsets.items()}
        optional = ("coco_ap_percent", "note_on_scores", "training_images")
        absent = [key for key in optional if vars(self)[key] is None]
        nested = {"subsets": subsets, "account": {k: v.to_dict() for k, v in self.account.items()}}
        return VERSIONS | _without(self, "matches", *absent) | nested

    def warnings(self) -> list[str]:
        """What was left out of the figures, or suggests a mistake in the detections."""
        return [*self.account["detections"].warnings(), *self.doubts()]

    def doubts(self) -> Iterator[str]:
        """The warnings that only scoring can give."""
        if self.detections == 0:
            yield (
                "There are no detections, so every target is missed. Is the detector trained, and "
                "its score threshold low enough?"
            )
        elif {subset.recall_percent for subset in self.subsets.values() if subset.targets} == {0}:
            yield "No target was found. Are the boxes for these images, and in their pixels?"
        if self.note_on_scores:
            yield self.note_on_scores
        scores = self.matches.scores
        if self.matches.rules.has_jaccard_index and ((scores < 0) | (scores > 1)).any():
            yield "The Jaccard index expects scores from 0 to 1, and some lie outside that."
        if self.detections_over_cap:
            yield (
                f"The {self.protocol} protocol keeps the best "
                f"{self.matches.rules.max_detections_per_image:,} detections of an image; "
                f"{self.detections_over_cap:,} were left out."
            )


def _without(record: object, *names: str) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if key not in names}
