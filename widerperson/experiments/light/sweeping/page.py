"""A sweep's tables, plots and page."""

from dataclasses import astuple
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from widerperson.experiments.light.presentation import (
    ABOUT_BOUNDS,
    ABOUT_INTERVALS,
    BAND,
    FIRST_BAND,
    PAPER_MEASURES,
    band,
    facts,
    finished_log,
    log_plot,
    spell_electrons,
    with_interval,
)
from widerperson.experiments.light.sweeping.scores import Level, Sweep
from widerperson.report import Cell, Figure, Page, Section, Table
from widerperson.report.plotting import legend_below, line_style, styled

_PEOPLE = (
    "Each person's image is darkened until their box has the level. That person is the one target, "
    "other people are ignored, and any other detection is a false positive."
)
_IMAGES = "Each image is darkened until its mean has the level, and scored by the dataset's rules."


def sweep_page(sweep: Sweep, strip: Figure | None) -> Page:
    verdict = " ".join(half_sentence(sweep, mode) for mode in sweep.curves)
    method = (_IMAGES if sweep.rules else _PEOPLE) + ABOUT_INTERVALS
    by_mode: list[Figure | Table] = [
        *(sweep_figure(sweep, mode) for mode in sweep.curves),
        *(sweep_table(sweep, mode) for mode in sweep.curves),
    ]
    sections = [
        Section("Where it goes blind", verdict, [gain_figure(sweep), half_table(sweep)]),
        Section("One person", "From their original exposure down, developed to sRGB.", [strip]),
        Section("Every level", method, by_mode),
    ]
    about = facts(sweep.study, f"The {sweep.rules.name} protocol" if sweep.rules else None)
    notes = [*sweep.study.caveats, *sweep.notes]
    return Page(f"{sweep.study.detector} as the light falls", about, notes, sections)


def shown_measures(sweep: Sweep) -> list[str]:
    return sweep.measures if sweep.rules else list(PAPER_MEASURES)


def heading(sweep: Sweep, measure: str) -> str:
    return f"{measure} MR" if sweep.rules else measure


def half_sentence(sweep: Sweep, mode: str) -> str:
    """What the sweep was run to find out."""
    measure = sweep.measures[0]
    half, levels = sweep.curves[mode].half_levels_e[measure], sweep.curves[mode].levels
    what = f"the share found (100 - {measure} MR)" if sweep.rules else measure
    swept = [spell_electrons(level.electrons) for level in levels if level.scores]
    darkest, brightest = swept[0], swept[-1]
    if half.lies == "nowhere":
        return (
            f"With {mode} gain, nothing can halve: nobody is found even in their original exposure."
        )
    if half.lies == "under":
        return f"With {mode} gain, {what} has not halved at {darkest} e."
    if half.value is None:
        return f"With {mode} gain, {what} has halved above {brightest} e."
    low = spell_electrons(half.low) if half.low else f"under {darkest}"
    high = spell_electrons(half.high) if half.high else f"over {brightest}"
    return (
        f"With {mode} gain, {what} halves at {spell_electrons(half.value)} e "
        f"(95% interval: {low} to {high})."
    )


def sweep_table(sweep: Sweep, mode: str) -> Table:
    measures = shown_measures(sweep)

    def row(name: str, level: Level) -> list[Cell]:
        shares: list[Cell] = [len(level.too_dark), 100 * level.clipped_share]
        return [name, level.electrons, *with_interval(level.scores, measures), *shares]

    rows = [row("", level) for level in sweep.curves[mode].levels] + [row("own", sweep.own_light)]
    first, *rest = (heading(sweep, measure) for measure in measures)
    columns = ["light", "electrons", first, "low", "high", *rest, "too dark", "clipped"]
    kind = "images" if sweep.rules else "people"
    title = f"With {mode} gain, in percent. {kind.capitalize()}: {len(sweep.subjects):,}."
    note = f"{half_sentence(sweep, mode)} {ABOUT_BOUNDS} The original exposure is at its median."
    decimals = dict.fromkeys(columns[2:], 1)
    bold = frozenset((at, 2) for at in range(len(rows)))
    return Table(f"sweep_{mode}", title, columns, rows, note, bold, decimals, sweep.study.caveat)


def half_table(sweep: Sweep) -> Table:
    rows: list[list[Cell]] = [
        [mode, heading(sweep, measure), *astuple(curve.half_levels_e[measure])]
        for mode, curve in sweep.curves.items()
        for measure in (sweep.measures if sweep.rules else ("mAP", "AP50", "AP75"))
    ]
    return Table(
        "half_levels",
        "The level at which accuracy halves",
        ["gain", "measure", "electrons", "low", "high", "lies"],
        rows,
        f"{ABOUT_BOUNDS} A dash is outside the levels that were swept.",
        caveat=sweep.study.caveat,
    )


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
        entries.append((_plot_levels(axes, sweep, mode, measure, style), f"{mode} gain"))
        if (level := curve.half_levels_e[measure].value) is not None:
            axes.plot(level, half, "x", color=style["color"], markersize=6)
    entries.append((axes.axhline(own, color="0.3", linewidth=0.7), "original"))
    entries.append((axes.axhline(half, color="0.3", linewidth=0.7, linestyle=":"), "half"))
    axes.set_ylim(0, 100 if sweep.rules else None)
    legend_below(canvas, entries)
    caption = f"{BAND} A cross is where accuracy halves. Hollow: over half are too dark."
    return finished_log(canvas, sweep.study.caveat, "against_light", caption)


@styled()
def sweep_figure(sweep: Sweep, mode: str) -> Figure:
    """Every measure under one gain mode: the paper's Figs. 3 and 6."""
    canvas, axes = log_plot(_level_label(sweep), "MR (%)" if sweep.rules else "AP (%)")
    entries = [
        (_plot_levels(axes, sweep, mode, measure, line_style(at, markers=True)), measure)
        for at, measure in enumerate(shown_measures(sweep))
    ]
    axes.set_ylim(0, 100 if sweep.rules else None)
    legend_below(canvas, entries)
    return finished_log(
        canvas, sweep.study.caveat, f"sweep_{mode}", f"With {mode} gain. {FIRST_BAND}"
    )


def _level_label(sweep: Sweep) -> str:
    return f"Mean electrons of {'an image' if sweep.rules else 'a person'}"


def _plot_levels(
    axes: Axes, sweep: Sweep, mode: str, measure: str, style: dict[str, Any]
) -> Artist:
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
