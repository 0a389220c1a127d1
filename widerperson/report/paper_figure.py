"""Our figures for a table of the paper, plotted beside its own."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.lines import Line2D

from widerperson.report.page import Figure
from widerperson.report.plotting import finished, legend, line_style, new_plot, styled


@dataclass(frozen=True)
class Point:
    row: str
    measure: str
    by_seed: Sequence[float]
    ours: float | None  # their mean
    spread: float | None  # their sample standard deviation; None with one seed
    paper: float | None

    @property
    def difference(self) -> float | None:
        return None if self.ours is None or self.paper is None else self.ours - self.paper


@styled()
def paper_figure(name: str, points: Sequence[Point], caveat: str) -> Figure:
    """A line for each row of the table, and on it a colour for each subset."""
    rows = list(dict.fromkeys(point.row for point in points))
    warning = textwrap.wrap(caveat, 74, max_lines=6, placeholder=" …")
    canvas, axes = new_plot("MR (%)", "", 1 + 0.36 * len(rows) + 0.11 * len(warning))
    entries = []
    for at, measure in enumerate(dict.fromkeys(point.measure for point in points)):
        style = line_style(at, markers=True)
        style.update(linestyle="none", markersize=4.5)
        for point in (point for point in points if point.measure == measure):
            beside = [each.measure for each in points if each.row == point.row]
            place = rows.index(point.row) + 0.24 * (beside.index(measure) - (len(beside) - 1) / 2)
            ours, paper = (np.nan if v is None else v for v in (point.ours, point.paper))
            axes.plot(paper, place, markerfacecolor="white", markeredgewidth=0.9, **style)
            axes.errorbar([ours], [place], xerr=point.spread, elinewidth=1, **style)
        entries.append((Line2D([], [], **style), measure))
    hollow = Line2D([], [], linestyle="none", marker="o", color="0.3", markerfacecolor="white")
    settings = dict(ncols=4, frameon=False, handletextpad=0.1, columnspacing=0.8)
    legend(
        canvas, [*entries, (hollow, "hollow: the paper")], loc="outside lower center", **settings
    )
    axes.set_yticks(range(len(rows)), rows)
    axes.set_yticks(np.arange(len(rows)) + 0.5, minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(False, axis="y")
    axes.grid(True, axis="y", which="minor")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    if warning:
        canvas.suptitle("\n".join(warning), fontsize=6, color="#a04000")
    caption = "Filled: ours, with a standard deviation either side if there are several seeds."
    return finished(canvas, name, caption)
