"""The miss rates that Zhang et al., "WiderPerson", report, in percent by subset."""

from collections.abc import Mapping
from dataclasses import dataclass

Rates = dict[str, float]


def _mr(easy: float, medium: float, hard: float) -> Rates:
    return dict(easy=easy, medium=medium, hard=hard)


BASELINE = _mr(29.61, 38.40, 46.46)  # the improved Faster R-CNN with VGG-16

# Tables V and VI, and section V-C, are on WiderPerson's validation split.
TABLE_V = {
    "vanilla": _mr(43.01, 48.97, 55.62),
    "+ new anchors": _mr(39.62, 46.28, 53.26),
    "+ finer feature map": _mr(35.12, 42.67, 50.17),
    "+ RoI enhancing": _mr(31.45, 39.71, 47.51),
    "+ ignore handling": _mr(29.98, 38.68, 46.65),
    "+ dynamic sampling": BASELINE,
}
TABLE_VI = {
    "RetinaNet, ResNet-50": _mr(31.47, 40.45, 48.32),
    "Faster R-CNN, VGG-16": BASELINE,
    "Faster R-CNN, ResNet-50": _mr(28.75, 37.82, 46.06),
}
TABLE_VI_FPS = dict(zip(TABLE_VI, (8.93, 0.83, 0.77), strict=True))
RIDERS_AS_PEDESTRIANS = _mr(29.35, 38.27, 46.39)


@dataclass(frozen=True)
class Transfer:
    """The baseline's `reasonable` MR on another dataset, by what it was trained on."""

    table: str
    dataset: str
    trained_there: float
    trained_on_widerperson: float
    trained_on_both: float  # on WiderPerson, and then on this dataset
    easy_on_widerperson: float  # of the model that was trained there
    cited: Mapping[str, float]  # other papers' results, by method


TABLE_VII = Transfer(
    "Table VII",
    "Caltech",
    trained_there=5.49,
    trained_on_widerperson=9.72,
    trained_on_both=4.27,
    easy_on_widerperson=82.79,
    cited={"RPN+BF": 7.3, "HyperLearner": 5.5, "OR-CNN": 4.1, "Repulsion Loss": 4.0},
)
TABLE_VIII = Transfer(
    "Table VIII",
    "CityPersons",
    trained_there=12.49,
    trained_on_widerperson=16.17,
    trained_on_both=11.13,
    easy_on_widerperson=73.45,
    cited={"Adapted Faster R-CNN": 12.8, "Repulsion Loss": 11.6, "OR-CNN": 11.0},
)
