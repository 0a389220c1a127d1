"""The benchmarks' rules, as data. docs/evaluation.md gives them in words."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import inf, nextafter

import numpy as np

from widerperson.data import Annotations, Bools, Floats, Ints, Role
from widerperson.data.annotations import TargetList
from widerperson.data.formats.caltech.layout import SIZE_WH
from widerperson.data.formats.citypersons import is_cityscapes
from widerperson.data.formats.registry import find_format, format_named, origin_of
from widerperson.errors import InputError
from widerperson.evaluation import curves, matching
from widerperson.evaluation.overlap import heights_px
from widerperson.evaluation.subsets import Subset

_EXACT_FPPI = tuple(10 ** (step / 4 - 2) for step in range(9))


@dataclass(frozen=True)
class Protocol:
    """A benchmark's rules, such as `Protocol("tall", (Subset("tall", min_height_px=100),))`."""

    name: str
    subsets: tuple[Subset, ...]
    match: Callable[[matching.SplitBoxes], Ints] = matching.match_free_target
    cut: Callable[[Floats], Ints] = curves.cut_at_each_detection
    reference_fppi: tuple[float, ...] = _EXACT_FPPI
    min_overlap: float = 0.5
    must_exceed_overlap: bool = False  # otherwise reaching `min_overlap` is enough
    ties_go_to_first: bool = False  # of the images as listed, and of targets that overlap equally
    reads_ahead: bool = False  # takes the first point at or past each reference FPPI
    average_precision: Callable[[curves.Curve], float] = curves.Curve.average_precision
    has_jaccard_index: bool = False
    inclusive_corners: bool = False  # adds 1 px to every width and height
    uses_target_lists: bool = False  # the dataset's own lists, where present, replace the ranges
    clips_boxes: bool = False  # cuts targets, ignored boxes and detections to their image
    max_detections_per_image: int | None = None
    # Only detections with min_height / slack <= height < max_height * slack are scored.
    height_slack: float | None = None
    aspect: float | None = None  # width over height, forced on targets and detections
    bounds_xyxy: tuple[float, float, float, float] | None = None  # a target lies within these
    excludes_max_height_in: tuple[str, ...] = ()  # where a subset's greatest height is too tall

    def __post_init__(self) -> None:
        if not 0 < self.least_overlap <= 1:
            raise InputError(f"{self.name}: the overlap must be above 0, and at most 1.")

    @property
    def least_overlap(self) -> float:
        """The smallest IoU, or share under an ignored box, that counts."""
        return nextafter(self.min_overlap, 1) if self.must_exceed_overlap else self.min_overlap

    def continuous(self, boxes_xyxy: Floats) -> Floats:
        return boxes_xyxy + np.array([0, 0, 1, 1]) * self.inclusive_corners

    def shaped(self, boxes_xyxy: Floats) -> Floats:
        """Targets or detections as they are matched."""
        boxes = self.continuous(boxes_xyxy)
        if self.aspect:
            excess = (boxes[:, 2] - boxes[:, 0]) - self.aspect * (boxes[:, 3] - boxes[:, 1])
            boxes += excess[:, None] * np.array([0.5, 0, -0.5, 0])
        return boxes

    def targets(self, truth: Annotations, subset: Subset) -> TargetList:
        if self.uses_target_lists and subset.name in truth.target_lists:
            return truth.target_lists[subset.name]
        heights = heights_px(truth.boxes_xyxy) + self.inclusive_corners
        within = np.less if truth.original_format in self.excludes_max_height_in else np.less_equal
        is_target = (
            (truth.roles == Role.PERSON)
            & (subset.min_height_px <= heights)
            & within(heights, subset.max_height_px)
            & (subset.min_visibility <= truth.visibility)
            & (truth.visibility <= subset.max_visibility)
        )
        if bounds := self.bounds_xyxy:
            boxes = self.continuous(truth.boxes_xyxy)
            is_target &= ((bounds[:2] <= boxes[:, :2]) & (boxes[:, 2:] <= bounds[2:])).all(axis=1)
        per_image = np.bincount(truth.image_index[is_target], minlength=len(truth.images))
        return TargetList(is_target, per_image)

    def subsets_with_targets(self, truth: Annotations) -> list[str]:
        return [subset.name for subset in self.subsets if self.targets(truth, subset).count]

    def scored(self, heights_px: Floats, subset: Subset) -> Bools:
        """Which detections of these heights the subset scores."""
        if (slack := self.height_slack) is None:
            return np.ones(len(heights_px), dtype=bool)
        low, high = subset.min_height_px / slack, subset.max_height_px * slack
        return (low <= heights_px) & (heights_px < high)


WIDERPERSON = Protocol(
    name="widerperson",
    subsets=(
        Subset("easy", min_height_px=100),
        Subset("medium", min_height_px=50),
        Subset("hard", min_height_px=20),
    ),
    match=matching.match_best_box,
    cut=curves.cut_at_thousandths,
    inclusive_corners=True,
    uses_target_lists=True,
)

CITYPERSONS = Protocol(
    name="citypersons",
    subsets=(
        Subset("reasonable", min_height_px=50, min_visibility=0.65),
        Subset("small", min_height_px=50, max_height_px=75, min_visibility=0.65),
        Subset("heavy", min_height_px=50, min_visibility=0.2, max_visibility=0.65),
        Subset("all", min_height_px=20, min_visibility=0.2),
    ),
    reference_fppi=(0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0),
    max_detections_per_image=1000,
    height_slack=1.25,
)

CALTECH = replace(
    CITYPERSONS,
    name="caltech",
    subsets=(*CITYPERSONS.subsets, Subset("near", min_height_px=80, min_visibility=inf)),
    reference_fppi=_EXACT_FPPI,
    max_detections_per_image=None,
    aspect=0.41,
    bounds_xyxy=(5, 5, 635, 475),
    excludes_max_height_in=("caltech",),
)

CROWDHUMAN = Protocol(
    name="crowdhuman",
    subsets=(Subset("all", min_height_px=0),),
    reference_fppi=CITYPERSONS.reference_fppi,
    must_exceed_overlap=True,
    ties_go_to_first=True,
    reads_ahead=True,
    average_precision=curves.Curve.trapezoid_precision,
    has_jaccard_index=True,
    clips_boxes=True,
)

# Some papers score the new annotations with people at the border as targets.
CALTECH_NO_BORDER = replace(CALTECH, name="caltech-no-border", bounds_xyxy=None)
# IterDet and its followers drop the height filter, and match as CityPersons does.
WIDERPERSON_ALL = replace(
    WIDERPERSON,
    name="widerperson-all",
    subsets=(Subset("all", min_height_px=0),),
    match=matching.match_free_target,
    cut=curves.cut_at_each_detection,
    uses_target_lists=False,
)

_OFFICIAL = (WIDERPERSON, CITYPERSONS, CALTECH, CROWDHUMAN, WIDERPERSON_ALL, CALTECH_NO_BORDER)
PROTOCOLS = {protocol.name: protocol for protocol in _OFFICIAL}


def register_protocol(protocol: Protocol) -> Protocol:
    """Make a protocol known by its name, to `--protocol`, to configs and to formats.

    docs/extending.md has an example. One of your own can be registered again, and ours cannot.
    """
    if PROTOCOLS.get(protocol.name.lower()) in _OFFICIAL:
        raise InputError(f"A protocol is already named {protocol.name!r}. Choose another name.")
    subsets = tuple(protocol.subsets) if isinstance(protocol.subsets, Iterable) else ()
    if not 0 < len({subset.name for subset in subsets}) == len(subsets):
        raise InputError(f"The protocol {protocol.name} needs a list of subsets, all named apart.")
    PROTOCOLS[protocol.name.lower()] = replace(protocol, subsets=subsets)
    return protocol


def protocol_named(name: str) -> Protocol:
    if name.lower() not in PROTOCOLS:
        known = ", ".join(PROTOCOLS)
        raise InputError(f"No protocol is named {name!r}. There are {known}; --import adds yours.")
    return PROTOCOLS[name.lower()]


def protocol_of_format(truth: Annotations) -> Protocol:
    """That of the file's own format, whatever it was converted from."""
    return protocol_named(format_named(truth.format).protocol)


def choose_protocol(
    protocol: Protocol | str | None, truth: Annotations, subsets: Iterable[Subset | str] = ()
) -> Protocol:
    """The one named, or else the dataset's, with the user's `subsets` after its own."""
    if not (protocol or find_format(truth.original_format)):
        raise InputError(
            f"{truth.source}: comes from the format {truth.original_format}, whose protocol is "
            "unknown here. Give its module with --import, or name a --protocol."
        )
    rules = protocol or origin_of(truth).protocol
    if isinstance(rules, str):
        rules = protocol_named(rules)
    _check_suits(rules, truth)
    for given in subsets:
        subset = Subset.parse(given) if isinstance(given, str) else given
        listed = truth.target_lists if rules.uses_target_lists else ()
        if subset.name in [*listed, *(each.name for each in rules.subsets)]:
            raise InputError(f"A subset is already named {subset.name!r}. Choose another name.")
        rules = replace(rules, subsets=(*rules.subsets, subset))
    return rules


def _check_suits(rules: Protocol, truth: Annotations) -> None:
    """Refuse data on which a figure would bear a benchmark's name and mean something else."""
    is_caltech = rules.name in (CALTECH.name, CALTECH_NO_BORDER.name)
    if is_caltech and (truth.lacks_visibility or truth.original_format == "widerperson"):
        raise InputError(
            f"{truth.source}: gives no visibility, so occluded people would be targets, and the "
            "figure would not be Caltech's MR. Use Caltech's .vbb or text annotations. For a "
            "figure that is not Caltech's, choose the protocol citypersons."
        )
    if rules.name == CITYPERSONS.name and truth.lacks_visibility and is_cityscapes(truth.images):
        raise InputError(
            f"{truth.source}: has CityPersons' images but no visibility, so occluded people would "
            "be targets, and the figure would not be CityPersons' MR. Use its .mat or val_gt.json."
        )
    if rules.bounds_xyxy == CALTECH.bounds_xyxy:
        sizes = (image.size_wh for image in truth.images if image.size_wh)
        if size := next((s for s in sizes if s[0] > SIZE_WH[0] or s[1] > SIZE_WH[1]), None):
            raise InputError(
                f"{truth.source}: has images of {size[0]}x{size[1]}, and Caltech's border rule "
                f"ignores everyone beyond {SIZE_WH[0]}x{SIZE_WH[1]}. Choose the protocol "
                f"{CALTECH_NO_BORDER.name}."
            )
