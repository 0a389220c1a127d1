"""What an evaluation gives, and its JSON form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from widerperson.evaluation.curves import Curve
from widerperson.version import __version__

VERSIONS: dict[str, Any] = {"format_version": 1, "widerperson_version": __version__}


@dataclass(frozen=True)
class SubsetResult:
    """All but `targets` is None for a subset with no targets."""

    targets: int
    mr_percent: float | None = None
    ap_percent: float | None = None
    recall_percent: float | None = None
    miss_rates: list[float] | None = None  # at the protocol's reference FPPI values
    curve: Curve | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Result:
    protocol: str
    truth_sha256: str
    images: int
    missing_images: int  # not mentioned by the detections, so scored as having none
    detections: int
    detections_over_cap: int  # left out by the protocol's cap on each image
    subsets: Mapping[str, SubsetResult]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints and `result.json` holds."""
        subsets = {
            name: {key: value for key, value in vars(subset).items() if key != "curve"}
            for name, subset in self.subsets.items()
        }
        return VERSIONS | vars(self) | {"subsets": subsets}
