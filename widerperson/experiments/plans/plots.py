"""The plots of a finished plan."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from matplotlib.lines import Line2D

from widerperson.experiments.plans.figures import Figures, Point
from widerperson.report import Figure
from widerperson.report.detector_figures import MissRateCurve, curves_figure
from widerperson.report.lettering import wrapped
from widerperson.report.plotting import finished, legend_below, line_style, new_plot, styled

_FPPI = np.geomspace(1e-3, 10, 201)


@styled()
def dots(name: str, columns: Mapping[str, Sequence[Point]], caveat: str) -> Figure | None:
    """A line for each row of the table, and on it a colour for each column."""
    points = [point for own in columns.values() for point in own]
    if not (rows := list(dict.fromkeys(point.row for point in points))):
        return None
    canvas, axes = new_plot("MR (%)", "", 0.85 + max(0.36, 0.1 * len(columns)) * len(rows))
    entries = []
    for at, (heading, own) in enumerate(columns.items()):
        style = line_style(at, markers=True)
        style.update(linestyle="none", markersize=4.5)
        for point in own:
            beside = [each for each in points if each.row == point.row]
            place = rows.index(point.row) + 0.8 * ((beside.index(point) + 0.5) / len(beside) - 0.5)
            ours, paper = (np.nan if v is None else v for v in (point.ours, point.paper))
            axes.plot(paper, place, markerfacecolor="white", markeredgewidth=0.9, **style)
            axes.errorbar([ours], [place], xerr=point.spread, elinewidth=1, **style)
        entries.append((Line2D([], [], **style), heading))
    caption = "MR, with a standard deviation either side if there are several seeds."
    if any(point.paper for point in points):
        hollow = Line2D([], [], linestyle="none", marker="o", color="0.3", markerfacecolor="white")
        entries.append((hollow, "paper"))
        caption += " Filled: ours. Hollow: the paper's."
    legend_below(canvas, entries)
    axes.set_yticks(range(len(rows)), [wrapped(row, 1.3, 7) for row in rows])
    axes.set_yticks(np.arange(len(rows)) + 0.5, minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(False, axis="y")
    axes.grid(True, axis="y", which="minor")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return finished(canvas, name, caption, caveat=caveat)


def curves(figures: Figures, title: str, subset: str) -> Figure | None:
    """None for a measure that has no curve."""
    lines = []
    for row, own in figures.results.items():
        seeds = [run.subsets[subset] for run in own.get(title, ()) if subset in run.subsets]
        if rates := [s.curve.lowest_miss_rates(_FPPI.tolist()) for s in seeds if s.curve]:
            shared, percent = seeds[0], fmean(each.mr_percent or 0 for each in seeds)
            lines.append(MissRateCurve(row, percent, _FPPI, np.mean(rates, axis=0)))
    if not lines:
        return None
    return curves_figure(f"{title}, {subset}", lines, shared.definition, shared.targets)
