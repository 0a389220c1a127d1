"""What the studies' tables, plots and pages share."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import LogLocator

from widerperson.experiments.light.study import Estimate, Scores, Study
from widerperson.report import Cell, Figure
from widerperson.report.plotting import finished, new_plot, plain_numbers

PAPER_MEASURES = ("mAP", "AP50", "AP60", "AP70", "AP75", "AP80", "AP90")
ABOUT_INTERVALS = (
    " The intervals say how much a figure would vary on other frames of the same kind. They do not "
    "cover an error in the sensor's gain, which moves every level alike."
)


def with_interval(scores: Scores, measures: Sequence[str], has_interval: bool = True) -> list[Cell]:
    """The first measure with its interval, and the others' values."""
    first, *rest = (scores.get(measure, Estimate(None, None, None)) for measure in measures)
    return [first.value, *([first.bounds] if has_interval else []), *(each.value for each in rest)]


def log_plot(x_label: str, y_label: str) -> tuple[Canvas, Axes]:
    canvas, axes = new_plot(x_label, y_label)
    axes.set_xscale("log")
    return canvas, axes


def band(
    axes: Axes, x: Sequence[float], scores: Sequence[Estimate], is_shaded: bool = True, **style: Any
) -> Artist:
    """A line through the values, in their intervals."""
    value, low, high = np.array(list(map(astuple, scores)), dtype=np.float64).T
    if is_shaded:
        axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
    return axes.plot(x, value, **style)[0]


def finished_log(canvas: Canvas, caveat: str, name: str, caption: str) -> Figure:
    """`finished`, with plain numbers on its logarithmic axes."""
    for axes in canvas.axes:
        for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
            if axis.get_scale() == "log":
                axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
                plain_numbers(axis)
    return finished(canvas, name, caption, caveat=caveat)


def images_used(study: Study, used: int) -> str:
    """Say which of the split's images a study rests on, such as `all 100 in the split`."""
    whole = study.images_in_split or len(study.truth.images)
    tagged = study.images_with_tags or whole
    if used == whole:
        return f"all {whole:,} in the split"
    if used == tagged:
        return f"the {used:,} with the chosen tags, of {whole:,} in the split"
    part = f"a random sample of {used:,}" if len(study.truth.images) < tagged else f"{used:,}"
    if tagged == whole:
        return f"{part} of the {whole:,} in the split"
    return f"{part} of the {tagged:,} with the chosen tags, out of {whole:,} in the split"


def facts(study: Study, images: int) -> dict[str, str]:
    """The circumstances of a study that is scored by AP on that many images."""
    return {
        "Truth": f"{study.truth.source.name}, hash {study.truth.sha256()[:8]}",
        "Images used": images_used(study, images),
        "Sensor": study.sensor,
        **({"Precision": study.precision} if study.precision else {}),
        "Scoring": f"COCO's AP, on detections from a score of {study.min_score:.4g}",
    }
