"""The benchmarks' rules, as data. docs/evaluation.md gives them in words."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from widerperson.data.model import Bools, Floats, Ints
from widerperson.evaluation import curves, matching


@dataclass(frozen=True)
class Subset:
    """The people who must be found. Both ends of each range are included."""

    name: str
    min_height_px: float
    max_height_px: float = inf
    min_visibility: float = -inf
    max_visibility: float = inf


@dataclass(frozen=True)
class Protocol:
    name: str
    subsets: tuple[Subset, ...]
    match: Callable[[Floats, Floats, Bools, Bools], Ints]
    cut: Callable[[Floats], Ints]
    reference_fppi: tuple[float, ...]
    inclusive_corners: bool = False  # adds 1 px to every width and height
    uses_target_lists: bool = False  # the dataset's own lists, where present, replace the ranges
    max_detections_per_image: int | None = None
    # Only detections with min_height / slack <= height < max_height * slack are scored.
    height_slack: float | None = None


WIDERPERSON = Protocol(
    name="widerperson",
    subsets=(
        Subset("easy", min_height_px=100),
        Subset("medium", min_height_px=50),
        Subset("hard", min_height_px=20),
    ),
    match=matching.match_best_box,
    cut=curves.cut_at_thousandths,
    reference_fppi=tuple(10 ** (step / 4 - 2) for step in range(9)),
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
    match=matching.match_free_target,
    cut=curves.cut_at_each_detection,
    reference_fppi=(0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0),
    max_detections_per_image=1000,
    height_slack=1.25,
)

PROTOCOLS = {protocol.name: protocol for protocol in (WIDERPERSON, CITYPERSONS)}
DEFAULT_BY_FORMAT = {"widerperson": WIDERPERSON, "coco": CITYPERSONS}
