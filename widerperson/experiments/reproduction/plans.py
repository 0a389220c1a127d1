"""The experiments of Zhang et al., "WiderPerson", section V, with the figures that it reports."""

from collections.abc import Mapping
from dataclasses import dataclass

FPS = "FPS"  # the one measure that is not a subset's MR in percent


@dataclass(frozen=True)
class Training:
    config: str
    starts_from: "Training | None" = None


@dataclass(frozen=True)
class Row:
    label: str
    training: Training
    paper: Mapping[str, float | None]  # by measure; None where the paper prints no number
    tested_on: str = "widerperson"


@dataclass(frozen=True)
class Plan:
    title: str
    rows: tuple[Row, ...]
    note: str = ""
    takes_base: bool = False  # its runs are the baseline with switches, which suit any detector


def _mr(easy: float, medium: float, hard: float) -> dict[str, float]:
    return dict(easy=easy, medium=medium, hard=hard)


BASELINE = Training("widerperson/frcnn_vgg16")
_BASELINE_MR = _mr(29.61, 38.40, 46.46)
_ONLY_PLOTTED = dict.fromkeys(_BASELINE_MR)


def _transfer(name: str, title: str, *paper: float) -> tuple[Row, ...]:
    own = Training(f"{name}/frcnn_vgg16_{name}")
    tuned = Training(f"{name}/finetune_vgg16_{name}", starts_from=BASELINE)
    return (
        Row(f"{title}, on {title}", own, dict(reasonable=paper[0]), name),
        Row(f"{title}, on WiderPerson", own, dict(easy=paper[1])),
        Row(f"WiderPerson, on {title}", BASELINE, dict(reasonable=paper[2]), name),
        Row(f"Both in turn, on {title}", tuned, dict(reasonable=paper[3]), name),
    )


PLANS = {
    "table5": Plan(
        "Table V: the improvements, step by step",
        (
            Row("vanilla", Training("ablation/col1_vanilla"), _mr(43.01, 48.97, 55.62)),
            Row("+ new anchors", Training("ablation/col2_anchors"), _mr(39.62, 46.28, 53.26)),
            Row("+ finer feature map", Training("ablation/col3_finer"), _mr(35.12, 42.67, 50.17)),
            Row("+ RoI enhancing", Training("ablation/col4_enhancing"), _mr(31.45, 39.71, 47.51)),
            Row("+ ignore handling", Training("ablation/col5_ignore"), _mr(29.98, 38.68, 46.65)),
            Row("+ dynamic sampling", BASELINE, _BASELINE_MR),
        ),
        "The paper's text swaps the gains of RoI enhancing and ignore handling; this is its table.",
        takes_base=True,
    ),
    "table6": Plan(
        "Table VI: the three baselines",
        (
            Row(
                "RetinaNet, ResNet-50",
                Training("widerperson/retinanet_r50"),
                _mr(31.47, 40.45, 48.32) | {FPS: 8.93},
            ),
            Row("Faster R-CNN, VGG-16", BASELINE, _BASELINE_MR | {FPS: 0.83}),
            Row(
                "Faster R-CNN, ResNet-50",
                Training("widerperson/frcnn_r50"),
                _mr(28.75, 37.82, 46.06) | {FPS: 0.77},
            ),
        ),
        "The paper's GPU is a TITAN X (Maxwell).",
    ),
    "table7": Plan(
        "Table VII: trained on, and tested on, Caltech and WiderPerson",
        _transfer("caltech", "Caltech", 5.49, 82.79, 9.72, 4.27),
        "It also cites RPN+BF 7.3, HyperLearner 5.5, OR-CNN 4.1 and Repulsion Loss 4.0.",
    ),
    "table8": Plan(
        "Table VIII: trained on, and tested on, CityPersons and WiderPerson",
        _transfer("citypersons", "CityPersons", 12.49, 73.45, 16.17, 11.13),
        "It also cites Adapted Faster R-CNN 12.8, Repulsion Loss 11.6 and OR-CNN 11.0.",
    ),
    "quantity": Plan(
        "Fig. 10: the size of the training set",
        (
            Row("1/16 of the images", Training("quantity/sixteenth"), _ONLY_PLOTTED),
            Row("1/8 of the images", Training("quantity/eighth"), _ONLY_PLOTTED),
            Row("1/4 of the images", Training("quantity/quarter"), _ONLY_PLOTTED),
            Row("1/2 of the images", Training("quantity/half"), _ONLY_PLOTTED),
            Row("all the images", BASELINE, _BASELINE_MR),
        ),
        "The paper only plots its smaller sets, so these shares are our choice.",
        takes_base=True,
    ),
    "riders": Plan(
        "Section V-C: training on riders as pedestrians",
        (
            Row("riders ignored", BASELINE, _BASELINE_MR),
            Row("riders as pedestrians", Training("ablation/riders"), _mr(29.35, 38.27, 46.39)),
        ),
        takes_base=True,
    ),
}
