"""A sweep's plots, all against the light level."""

from collections.abc import Callable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from widerperson.experiments.light.lux import FAMILIAR_LIGHTS_LUX, Optics
from widerperson.experiments.light.presentation import band, finished_log, log_plot
from widerperson.experiments.light.study import Estimate
from widerperson.experiments.light.sweeping.scores import Level, Sweep
from widerperson.experiments.light.sweeping.tables import heading
from widerperson.report import Figure
from widerperson.report.plotting import legend_below, line_style, styled

Reading = Callable[[Level], Estimate]
Entries = list[tuple[Artist, str]]
_REFERENCE: dict[str, Any] = dict(color="0.3", linewidth=0.7)


@styled()
def missed_figure(sweep: Sweep) -> Figure:
    """The share missed under each gain mode, and down to where it stays within the limit."""
    subset = sweep.subsets[0]
    canvas, axes, entries = _by_gain(sweep, "People missed (%)", lambda i: i.missed_percent[subset])
    caption = f"People missed{_among(sweep)} at a score threshold of {sweep.study.min_score:.4g}."
    if (limit := sweep.max_missed_percent) is not None:
        entries.append((axes.axhline(limit, linestyle="--", **_REFERENCE), f"limit, {limit:g}%"))
        rings = [
            (level.electrons, level.missed_percent[subset].value)
            for curve in sweep.curves.values()
            for level in curve.falling
            if level.electrons == curve.lowest_levels_e[subset].cautious
        ]
        if rings:
            style: dict[str, Any] = dict(markersize=8, markerfacecolor="none", clip_on=False)
            [ring] = axes.plot(*zip(*rings, strict=True), "ok", markeredgewidth=0.8, **style)
            entries.append((ring, "limit holds down to here"))
    axes.set_ylim(0, 100)
    return _finished(sweep, canvas, entries, "missed", caption)


@styled()
def false_alarm_figure(sweep: Sweep) -> Figure:
    subset = sweep.subsets[0]
    canvas, axes, entries = _by_gain(
        sweep, "False alarms per image", lambda level: level.false_alarms_per_image[subset]
    )
    axes.set_ylim(0, max(0.1, axes.get_ylim()[1]))
    caption = f"False alarms{_among(sweep)} at the same threshold."
    return _finished(sweep, canvas, entries, "false_alarms", caption)


@styled()
def gain_figure(sweep: Sweep) -> Figure:
    """The headline measure under each gain mode, and where it halves: the paper's Figs. 3, 6."""
    measure = sweep.measures[0]
    label = f"{heading(sweep, measure)} (%)"
    canvas, axes, entries = _by_gain(sweep, label, lambda level: level.scores[measure])
    own = sweep.own_light.scores[measure].value or 0
    half = (100 + own) / 2 if sweep.rules else own / 2
    for at, mode in enumerate(sweep.modes):
        if (level := sweep.curves[mode].half_levels_e[measure].value) is not None:
            axes.plot(level, half, "x", color=line_style(at)["color"], markersize=6)
    entries.append((axes.axhline(half, linestyle=":", **_REFERENCE), "half the accuracy"))
    axes.set_ylim(0, 100 if sweep.rules else None)
    return _finished(sweep, canvas, entries, "against_light", "A cross is where accuracy halves.")


def _among(sweep: Sweep) -> str:
    return f" in subset {sweep.subsets[0]}," if sweep.rules else ""


def _by_gain(sweep: Sweep, y_label: str, read: Reading) -> tuple[Canvas, Axes, Entries]:
    """A line for each gain mode, and a level one for the original exposure."""
    subject = "the image" if sweep.rules else "the person"
    canvas, axes = log_plot(f"Electrons per pixel, mean of {subject}", y_label)
    entries = []
    for at, mode in enumerate(sweep.modes):
        levels, style = sweep.curves[mode].falling, line_style(at, markers=True)
        style["clip_on"] = False
        line = band(axes, [level.electrons for level in levels], list(map(read, levels)), **style)
        entries.append((line, f"{mode} gain"))
        for level in (each for each in levels if _is_mostly_too_dark(sweep, each)):
            axes.plot(level.electrons, read(level).value or 0, markerfacecolor="white", **style)
    entries.append((axes.axhline(read(sweep.own_light).value or 0, **_REFERENCE), "in full light"))
    return canvas, axes, entries


def _is_mostly_too_dark(sweep: Sweep, level: Level) -> bool:
    return len(level.too_dark) > len(sweep.subjects) / 2


def _finished(sweep: Sweep, canvas: Canvas, entries: Entries, name: str, caption: str) -> Figure:
    if sweep.has_intervals:
        caption += " Shading is the 95% interval."
    if any(_is_mostly_too_dark(sweep, i) for curve in sweep.curves.values() for i in curve.falling):
        caption += " At a hollow point, over half had less light than that to begin with."
    if sweep.optics:
        _add_lux_axis(canvas, sweep.optics)
    legend_below(canvas, entries)
    return finished_log(canvas, sweep.caveat, name, caption)


def _add_lux_axis(canvas: Canvas, optics: Optics) -> None:
    """Along the top, with the familiar lights that lie in range named over their lux."""
    axes, per_lux = canvas.axes[0], optics.electrons(1)
    limits_e = axes.set_xlim(axes.get_xlim())  # fixed, since the two axes must keep their ratio
    darkest, brightest = (electrons / per_lux for electrons in limits_e)
    top = axes.twiny()
    top.set(xscale="log", xlim=(darkest, brightest))
    top.grid(False)
    shown = {name: lux for name, lux in FAMILIAR_LIGHTS_LUX.items() if darkest <= lux <= brightest}
    for name, lux in shown.items():
        axes.axvline(lux * per_lux, color="#b8860b", linewidth=0.6, linestyle=":", zorder=1)
        top.annotate(
            name.removeprefix("a ").removeprefix("an ").replace(" ", "\n"),
            (lux, 1),
            (0, 16),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            horizontalalignment="center",
            color="#7a5c00",
            fontsize=6.5,
        )
    top.set_xlabel("Lux on the scene, estimated", labelpad=21 if shown else 4)
    canvas.set_figheight(canvas.get_figheight() + 0.6)
