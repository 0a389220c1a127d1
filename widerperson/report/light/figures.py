"""The low-light paper's plots, from our studies."""

import textwrap
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import LogLocator, MaxNLocator

from widerperson.analysis.light.profile import Profile
from widerperson.analysis.light.study import Estimate
from widerperson.analysis.light.sweep import Sweep
from widerperson.analysis.light.validation import REAL, Validation
from widerperson.data.boxes import areas_px2
from widerperson.evaluation.coco_ap import MEASURES
from widerperson.report.light.tables import AXES, PAPER_MEASURES, heading, shown_measures
from widerperson.report.page import Figure
from widerperson.report.plotting import (
    COLOURS,
    finished,
    legend_below,
    line_style,
    new_plot,
    plain_numbers,
    styled,
)

_LEAST = 0.1  # on a log axis, for a box whose read noise leaves it at or under 0
_BAND, _FIRST_BAND = "Bands are 95% intervals.", "The band is the first line's 95% interval."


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


def signed(canvas: Canvas, caveat: str, name: str, caption: str) -> Figure:
    """With the caveat in the picture itself, as that travels alone."""
    for axes in canvas.axes:
        for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
            if axis.get_scale() == "log":
                axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
                plain_numbers(axis)
    if lines := textwrap.wrap(caveat, 74, max_lines=6, placeholder=" …"):
        canvas.set_figheight(canvas.get_figheight() + 0.11 * len(lines))
        canvas.suptitle("\n".join(lines), fontsize=6, color="#a04000")
    return finished(canvas, name, caption)


@styled()
def gain_figure(sweep: Sweep) -> Figure:
    """The headline measure under each gain mode, and where it halves."""
    measure = sweep.measures[0]
    canvas, axes = log_plot(_level_label(sweep), f"{heading(sweep, measure)} (%)")
    own = sweep.own_light.scores[measure].value or 0
    half = (100 + own) / 2 if sweep.rules else own / 2
    entries = []
    for at, (mode, curve) in enumerate(sweep.curves.items()):
        style = line_style(at, markers=True)
        entries.append((_levels(axes, sweep, mode, measure, style), f"{mode} gain"))
        if (level := curve.half_levels_e[measure].value) is not None:
            axes.plot(level, half, "x", color=style["color"], markersize=6)
    entries.append((axes.axhline(own, color="0.3", linewidth=0.7), "own light"))
    entries.append((axes.axhline(half, color="0.3", linewidth=0.7, linestyle=":"), "half"))
    axes.set_ylim(0, 100 if sweep.rules else None)
    legend_below(canvas, entries)
    caption = f"{_BAND} A cross is where accuracy halves. Hollow: over half are too dark."
    return signed(canvas, sweep.study.caveat, "against_light", caption)


@styled()
def sweep_figure(sweep: Sweep, mode: str) -> Figure:
    """Every measure under one gain mode: the paper's Figs. 3 and 6."""
    canvas, axes = log_plot(_level_label(sweep), "MR (%)" if sweep.rules else "AP (%)")
    entries = [
        (_levels(axes, sweep, mode, measure, line_style(at, markers=True)), measure)
        for at, measure in enumerate(shown_measures(sweep))
    ]
    axes.set_ylim(0, 100 if sweep.rules else None)
    legend_below(canvas, entries)
    return signed(canvas, sweep.study.caveat, f"sweep_{mode}", f"With {mode} gain. {_FIRST_BAND}")


@styled()
def people_figure(profile: Profile) -> Figure:
    """Fig. 1a."""
    canvas, axes = log_plot("Mean electrons of a person", "Area (px²)")
    columns = [profile.people[axis].clip(_LEAST) for axis in AXES]
    edges = [np.geomspace(each.min() / 1.05, each.max() * 1.05, 25) for each in columns]
    counts = np.histogram2d(columns[0], columns[1], edges)[0].T
    cells = axes.pcolormesh(*edges, np.ma.masked_equal(counts, 0), vmin=0)
    axes.set_yscale("log")
    canvas.colorbar(cells, label="People").locator = MaxNLocator(integer=True)
    return signed(canvas, profile.study.caveat, "people", "Where the dataset's people lie.")


@styled()
def balance_figure(profile: Profile) -> Figure:
    """Fig. 1c."""
    canvas, axes = log_plot("Mean electrons of a person", "People")
    levels = profile.balance
    top = levels.real + levels.lacking
    added = axes.stairs(top, levels.edges_e, fill=True, color=COLOURS[4], alpha=0.6)
    real = axes.stairs(levels.real, levels.edges_e, fill=True, color=COLOURS[0])
    legend_below(canvas, [(real, "real"), (added, "lacking")])
    caption = "The LowLight transform draws its levels from what is lacking."
    return signed(canvas, profile.study.caveat, "balance", caption)


@styled()
def profile_figure(profile: Profile, axis: str) -> Figure:
    """Figs. 2 and 5."""
    canvas, axes = log_plot(f"A person's {AXES[axis]}", "AP (%)")
    intervals = profile.intervals[axis]
    ends = [max(_LEAST, end) for each in intervals for end in (each.low, each.high)]
    entries = [
        (
            band(
                axes,
                ends,
                [i.scores[m] for i in intervals for _ in "lh"],
                at == 0,
                **line_style(at),
            ),
            m,
        )
        for at, m in enumerate(PAPER_MEASURES)
    ]
    axes.set_ylim(0)
    legend_below(canvas, entries)
    caption = f"Each step has as many true positives. {_FIRST_BAND}"
    return signed(canvas, profile.study.caveat, f"by_{axis}", caption)


@styled()
def pairs_figure(validation: Validation) -> Figure:
    """Fig. 4a."""
    canvas, axes = log_plot("Mean electrons of a person", "Area (px²)")
    pairs, areas = validation.pairs, areas_px2(validation.study.truth.boxes_xyxy)
    rows = np.array([pairs.sources, pairs.partners])[:, pairs.runs == 0]
    axes.plot(validation.electrons[rows], areas[rows], color="0.6", linewidth=0.25)
    entries = [
        (axes.scatter(validation.electrons[own], areas[own], 5, COLOURS[at], zorder=3), label)
        for at, own, label in zip((4, 0), rows, ("source", "real partner"), strict=True)
    ]
    axes.set_yscale("log")
    legend_below(canvas, entries)
    return signed(canvas, validation.study.caveat, "pairs", "The pairs of the first run.")


@styled()
def variant_figure(validation: Validation) -> Figure:
    """Figs. 4b and 7."""
    canvas, axes = new_plot("", "AP (%)")
    entries, shown = [], list(validation.variants)
    for at, name in enumerate(shown):
        each, style = validation.variants[name], line_style(at, markers=True)
        style.update(linestyle="none", markersize=2.5, color="k" if name == REAL else COLOURS[at])
        means, spreads = ([figure(m) for m in MEASURES] for figure in (each.mean, each.spread))
        places = np.arange(len(MEASURES)) + 0.15 * (at - (len(shown) - 1) / 2)
        entries.append((axes.errorbar(places, means, spreads, elinewidth=0.7, **style)[0], name))
    axes.set_xticks(range(len(MEASURES)), MEASURES, rotation=45)
    axes.set_ylim(0)
    legend_below(canvas, entries)
    caption = "The mean of three runs, with a standard deviation either side."
    return signed(canvas, validation.study.caveat, "variants", caption)


def _level_label(sweep: Sweep) -> str:
    return f"Mean electrons of {'an image' if sweep.rules else 'a person'}"


def _levels(axes: Axes, sweep: Sweep, mode: str, measure: str, style: dict[str, Any]) -> Artist:
    levels = [level for level in sweep.curves[mode].levels if level.scores]
    line = band(
        axes,
        [i.electrons for i in levels],
        [i.scores[measure] for i in levels],
        measure == sweep.measures[0],
        **style,
    )
    for level in (each for each in levels if len(each.too_dark) > len(sweep.subjects) / 2):
        axes.plot(
            level.electrons, level.scores[measure].value or 0, markerfacecolor="white", **style
        )
    return line
