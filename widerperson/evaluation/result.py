"""What an evaluation gives, and its JSON form."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from widerperson.data.account import Account
from widerperson.evaluation.curves import Curve
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.operating_points import BEST_F1, OperatingPoint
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
    operating_points: Mapping[str, OperatingPoint] | None = None
    mr_interval_percent: tuple[float, float] | None = None  # in a group, if it has one

    @property
    def hides_misses(self) -> bool:
        """Whether its MR is 0 by one point alone, which says nothing of how it ranks."""
        return self.mr_percent == 0 and any(self.miss_rates or ())

    def to_dict(self, *hidden: str) -> dict[str, Any]:
        content = {key: value for key, value in vars(self).items() if key not in ("curve", *hidden)}
        if self.operating_points:
            content["operating_points"] = {k: asdict(v) for k, v in self.operating_points.items()}
        if self.mr_interval_percent:
            content["mr_interval_percent"] = list(self.mr_interval_percent)
        return content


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
    model: str | None = None  # its name, or that of the file of its detections
    input_size: tuple[int, int] | None = None  # that the model resized images to fit, if known
    by: str | None = None  # the key by which the images are in `groups`
    groups: Mapping[str, "Result"] | None = None  # by that key's value, with intervals

    @property
    def dataset(self) -> str:
        return self.matches.truth.name

    @property
    def widest_subset(self) -> str:
        """The one with the most targets."""
        return max(self.subsets, key=lambda name: self.subsets[name].targets)

    @property
    def best_f1(self) -> OperatingPoint:
        """The threshold to use the detector with: that of the best F1 in the widest subset."""
        points = self.subsets[self.widest_subset].operating_points
        return points[BEST_F1] if points else OperatingPoint()

    @property
    def coco_map_percent(self) -> float | None:
        return fmean(self.coco_ap_percent.values()) if self.coco_ap_percent else None

    def to_dict(self, with_intervals: bool = False) -> dict[str, Any]:
        """The object that `--json` prints and `result.json` holds."""
        hidden = [] if self.matches.rules.has_jaccard_index else ["ji_percent"]
        hidden += [] if with_intervals else ["mr_interval_percent"]
        content = VERSIONS | dict(dataset=self.dataset, split=self.matches.truth.split) | vars(self)
        content |= dict(
            input_size=self.input_size and list(self.input_size),
            subsets={name: subset.to_dict(*hidden) for name, subset in self.subsets.items()},
            account={name: each.to_dict() for name, each in self.account.items()},
            groups={k: v.to_dict(True) for k, v in self.groups.items()} if self.groups else None,
        )
        optional = ("coco_ap_percent", "note_on_scores", "training_images", "by", "groups")
        absent = ["matches", *(key for key in optional if content[key] is None)]
        return {key: value for key, value in content.items() if key not in absent}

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
