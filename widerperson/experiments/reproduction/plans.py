"""The experiments of Zhang et al., "WiderPerson", section V, with the figures that it reports."""

from collections.abc import Mapping
from dataclasses import dataclass

from widerperson.evaluation import paper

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


BASELINE = Training("widerperson/frcnn_vgg16")
_ONLY_PLOTTED = dict.fromkeys(paper.BASELINE)
_ABLATIONS = ("col1_vanilla", "col2_anchors", "col3_finer", "col4_enhancing", "col5_ignore")
_STEPS = (*(Training(f"ablation/{name}") for name in _ABLATIONS), BASELINE)
_BASELINES = (Training("widerperson/retinanet_r50"), BASELINE, Training("widerperson/frcnn_r50"))


def _transfer(table: paper.Transfer) -> Plan:
    title, name = table.dataset, table.dataset.lower()
    own = Training(f"{name}/frcnn_vgg16_{name}")
    tuned = Training(f"{name}/finetune_vgg16_{name}", starts_from=BASELINE)
    rows = (
        Row(f"{title}, on {title}", own, dict(reasonable=table.trained_there), name),
        Row(f"{title}, on WiderPerson", own, dict(easy=table.easy_on_widerperson)),
        Row(
            f"WiderPerson, on {title}",
            BASELINE,
            dict(reasonable=table.trained_on_widerperson),
            name,
        ),
        Row(f"Both in turn, on {title}", tuned, dict(reasonable=table.trained_on_both), name),
    )
    *cited, last = (f"{method} {mr}" for method, mr in table.cited.items())
    return Plan(
        f"{table.table}: trained on, and tested on, {title} and WiderPerson",
        rows,
        f"It also cites {', '.join(cited)} and {last}.",
    )


PLANS = {
    "table5": Plan(
        "Table V: the improvements, step by step",
        tuple(
            Row(label, training, mr)
            for (label, mr), training in zip(paper.TABLE_V.items(), _STEPS, strict=True)
        ),
        "The paper's text swaps the gains of RoI enhancing and ignore handling; this is its table.",
        takes_base=True,
    ),
    "table6": Plan(
        "Table VI: the three baselines",
        tuple(
            Row(label, training, mr | {FPS: paper.TABLE_VI_FPS[label]})
            for (label, mr), training in zip(paper.TABLE_VI.items(), _BASELINES, strict=True)
        ),
        "The paper's GPU is a TITAN X (Maxwell).",
    ),
    "table7": _transfer(paper.TABLE_VII),
    "table8": _transfer(paper.TABLE_VIII),
    "quantity": Plan(
        "Fig. 10: the size of the training set",
        (
            Row("1/16 of the images", Training("quantity/sixteenth"), _ONLY_PLOTTED),
            Row("1/8 of the images", Training("quantity/eighth"), _ONLY_PLOTTED),
            Row("1/4 of the images", Training("quantity/quarter"), _ONLY_PLOTTED),
            Row("1/2 of the images", Training("quantity/half"), _ONLY_PLOTTED),
            Row("all the images", BASELINE, paper.BASELINE),
        ),
        "The paper only plots its smaller sets, so these shares are our choice.",
        takes_base=True,
    ),
    "riders": Plan(
        "Section V-C: training on riders as pedestrians",
        (
            Row("riders ignored", BASELINE, paper.BASELINE),
            Row("riders as pedestrians", Training("ablation/riders"), paper.RIDERS_AS_PEDESTRIANS),
        ),
        takes_base=True,
    ),
}
