"""Figures from papers, to show beside measured ones. They have no interval, and join no test."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from widerperson.data import Annotations
from widerperson.data.formats.caltech.layout import parse_frame
from widerperson.data.formats.citypersons import is_cityscapes
from widerperson.errors import InputError
from widerperson.evaluation.protocols import PROTOCOLS, Protocol
from widerperson.shipped import plan_path

_RATE = re.compile(r"([^=]+)=\s*(\d+\.?\d*|\.\d+)\s*%?\s*")
_PAPER = "the WiderPerson paper"
# Without WiderPerson's .mat, its subsets have 0.05% fewer targets, which moves MR by 0.05 points.
_TARGET_TOLERANCE = 0.002


@dataclass(frozen=True)
class Published:
    """One method's MR as a paper reports it, such as `Published("CSP", {"reasonable": 11.0})`."""

    name: str
    mr_percent: Mapping[str, float]  # by subset
    source: str = "given by the user"

    @classmethod
    def parse(cls, text: str) -> "Published":
        """From a name and one or more subsets' MRs.

        >>> Published.parse("CSP (2019):reasonable=11.0, heavy=49.3%").mr_percent
        {'reasonable': 11.0, 'heavy': 49.3}
        """
        name, _, listed = text.rpartition(":")
        matches = [_RATE.fullmatch(part) for part in listed.split(",")]
        rates = {match[1].strip(): float(match[2]) for match in matches if match}
        if not name.strip() or len(rates) != len(matches):
            raise InputError(
                f"The published figure {text!r} must be a name and each subset's MR in percent, "
                "once, as in CSP:reasonable=11.0,heavy=49.3."
            )
        return cls(name.strip(), rates)


def checked_rows(rows: Iterable[Published | str], rules: Protocol) -> list[Published]:
    """Parse the rows, and refuse figures that cannot be MRs under these rules."""
    listed = [rows] if isinstance(rows, str) else rows
    parsed = [Published.parse(row) if isinstance(row, str) else row for row in listed]
    subsets = [subset.name for subset in rules.subsets]
    for row in parsed:
        for subset, percent in row.mr_percent.items():
            if subset not in subsets:
                raise InputError(
                    f"{row.name}: the {rules.name} protocol has no subset named {subset!r}. It has "
                    f"{', '.join(subsets)}. Figures from another protocol cannot be compared."
                )
            if not 0 <= percent <= 100:
                raise InputError(f"{row.name}: an MR is a percentage, and {percent:g} is not.")
    return parsed


@dataclass(frozen=True)
class _Benchmark:
    """A split on which the paper reports figures, and how to tell it from any other."""

    split: str
    is_of: Callable[[Annotations], bool]
    images: int
    subset: str
    targets: Mapping[str, int]  # in that subset, by each protocol that the paper may have used
    plan: str  # the shipped one that has the figures
    cited: Mapping[str, float]  # other papers' results, which that table lists too

    def rows(self) -> list[Published]:
        import yaml  # slow to import

        plan = yaml.safe_load(plan_path(self.plan).read_bytes())
        source, rows = f"{plan['title'].partition(':')[0]} of {_PAPER}", []
        for label, row in plan["rows"].items():
            if "test" in row:  # of a table on training with other data
                data = f"WiderPerson, then {row['test']}" if "starts_from" in row else label
                label = f"Faster R-CNN, VGG-16, trained on {data.partition(', on ')[0]}"
            if self.subset in row["paper"]:
                row["paper"].pop("FPS", None)
                rows.append(Published(label, row["paper"], source))
        cited = self.cited.items()
        return rows + [Published(n, {self.subset: mr}, f"cited in {source}") for n, mr in cited]


_BENCHMARKS = (
    _Benchmark(
        "WiderPerson's validation split",
        lambda truth: truth.original_format == "widerperson",
        images=1000,
        subset="hard",
        targets={"widerperson": 17_481},
        plan="table6",
        cited={},
    ),
    _Benchmark(
        "CityPersons' validation split",
        lambda truth: is_cityscapes(truth.images),
        images=500,
        subset="reasonable",
        targets={"citypersons": 1579},
        plan="table8",
        cited={"Adapted Faster R-CNN": 12.8, "Repulsion Loss": 11.6, "OR-CNN": 11.0},
    ),
    _Benchmark(
        "Caltech's test split with the new annotations",
        lambda truth: all(parse_frame(image.file_name) for image in truth.images),
        images=4024,
        subset="reasonable",
        targets={"caltech": 847, "caltech-no-border": 912},  # the paper does not say which
        plan="table7",
        cited={"RPN+BF": 7.3, "HyperLearner": 5.5, "OR-CNN": 4.1, "Repulsion Loss": 4.0},
    ),
)


def paper_rows(truth: Annotations, rules: Protocol) -> Sequence[Published]:
    """The paper's figures for this split. Unless they are comparable, it says why and stops.

    A split is known by its images and targets, since any dataset can use a benchmark's layout.
    """

    def refusal(theirs: str) -> InputError:
        return InputError(
            f"{truth.source}: the paper's figures are for {theirs}. To show other figures, give "
            "them with --published."
        )

    if not (known := next((each for each in _BENCHMARKS if each.is_of(truth)), None)):
        raise refusal("WiderPerson, CityPersons and Caltech, and this is none of those")
    if (images := len(truth.images)) != known.images:
        raise refusal(f"{known.split}, of {known.images:,} images, not {images:,}")
    if not (expected := known.targets.get(rules.name)):
        raise refusal(f"{known.split}, under {' or '.join(known.targets)}, not {rules.name}")
    official = PROTOCOLS[rules.name]
    [subset] = (each for each in official.subsets if each.name == known.subset)
    found = official.targets(truth, subset).count
    if abs(found - expected) > _TARGET_TOLERANCE * expected:
        raise refusal(f"{known.split}, with {expected:,} {subset.name} targets, not {found:,}")
    return known.rows()
