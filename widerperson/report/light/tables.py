"""The studies' figures as tables. Each carries the study's caveat."""

from collections.abc import Sequence
from dataclasses import astuple

from widerperson.analysis.light.profile import Profile
from widerperson.analysis.light.study import Estimate, Scores
from widerperson.analysis.light.sweep import Level, Sweep
from widerperson.analysis.light.validation import REAL, Validation
from widerperson.evaluation.coco_ap import MEASURES
from widerperson.report.table import Cell, Table

PAPER_MEASURES = ("mAP", "AP50", "AP60", "AP70", "AP75", "AP80", "AP90")
AXES = {"electrons": "mean electrons", "area_px2": "area in px²"}
_INTERVAL = "Low and high bound the 95% interval of the column before them."


def spell_electrons(electrons: float) -> str:
    """To three digits, or in whole electrons.

    >>> [spell_electrons(e) for e in (1.93, 10, 24.55, 6969.2)]
    ['1.93', '10', '24.6', '6,969']
    """
    return f"{electrons:,.0f}" if electrons >= 100 else f"{electrons:.3g}"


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
        return f"With {mode} gain, nothing can halve: nobody is found even in their own light."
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
        return [name, level.electrons, *_with_interval(level.scores, measures), *shares]

    rows = [row("", level) for level in sweep.curves[mode].levels] + [row("own", sweep.own_light)]
    first, *rest = (heading(sweep, measure) for measure in measures)
    columns = ["light", "electrons", first, "low", "high", *rest, "too dark", "clipped"]
    kind = "images" if sweep.rules else "people"
    title = f"With {mode} gain, in percent. {kind.capitalize()}: {len(sweep.subjects):,}."
    note = f"{half_sentence(sweep, mode)} {_INTERVAL} Own light is at its median."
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
        f"{_INTERVAL} A dash is outside the levels that were swept.",
        caveat=sweep.study.caveat,
    )


def profile_table(profile: Profile, axis: str) -> Table:
    rows: list[list[Cell]] = [
        [i.low, i.high, i.targets, i.true_positives, *_with_interval(i.scores, PAPER_MEASURES)]
        for i in profile.intervals[axis]
    ]
    columns = ["from", "to", "people", "found", "mAP", "low", "high", *PAPER_MEASURES[1:]]
    decimals = dict.fromkeys(columns, 1) | dict.fromkeys(columns[:2], int(axis == "electrons"))
    note = f"Found is at an IoU of 0.75. {_INTERVAL}"
    bold = frozenset((at, 4) for at in range(len(rows)))
    title = f"AP in percent, by {AXES[axis]}"
    return Table(f"by_{axis}", title, columns, rows, note, bold, decimals, profile.study.caveat)


def distance_table(validation: Validation) -> Table:
    rows: list[list[Cell]] = []
    for name, each in validation.variants.items():
        distances = [*astuple(each.gaps["mAP"]), *astuple(each.noise_ratio)]
        rows.append([name, each.mean("mAP"), each.spread("mAP")])
        rows[-1] += [None] * len(distances) if name == REAL else distances
    noise = ["noise ratio", "its low", "its high"]
    return Table(
        "distances",
        f"Distance from the real dark people, over {len(validation.pairs.runs):,} pairs",
        ["variant", "mAP %", "SD", "gap", "low", "high", *noise],
        rows,
        "SD is over the three runs. The gap is in points of mAP, and right is 0. The noise ratio "
        f"is of the pixels' standard deviations, and right is 1. {_INTERVAL}",
        decimals=dict.fromkeys(noise, 3),
        caveat=validation.study.caveat,
    )


def variant_table(validation: Validation) -> Table:
    variants = validation.variants
    rows: list[list[Cell]] = [
        [name, figure, *map(of, MEASURES)]
        for name, each in variants.items()
        for figure, of in (("mean", each.mean), ("SD", each.spread))
    ]
    columns = ["variant", "figure", *MEASURES]
    title = "AP in percent: the mean of three runs, and their standard deviation"
    decimals = dict.fromkeys(columns, 1)
    return Table(
        "variants", title, columns, rows, decimals=decimals, caveat=validation.study.caveat
    )


def _with_interval(scores: Scores, measures: Sequence[str]) -> list[Cell]:
    """The first measure with its interval, and the others' values."""
    first, *rest = (scores.get(measure, Estimate(None, None, None)) for measure in measures)
    return [first.value, first.low, first.high, *(each.value for each in rest)]
