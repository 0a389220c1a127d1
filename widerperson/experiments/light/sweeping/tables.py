"""A sweep's tables."""

from collections.abc import Sequence
from dataclasses import replace

from widerperson.experiments.light.presentation import PAPER_MEASURES, with_interval
from widerperson.experiments.light.study import Estimate
from widerperson.experiments.light.sweeping.answer import describe
from widerperson.experiments.light.sweeping.scores import Level, Sweep
from widerperson.report import INTERVAL, Cell, Table

_DIGITS = {"electrons": 3, "lux": 2}
_UNKNOWN = Estimate(None, None, None)


def heading(sweep: Sweep, measure: str) -> str:
    return f"{measure} MR" if sweep.rules else measure


def lowest_level_table(sweep: Sweep) -> Table | None:
    """Every subset under every gain mode. None if no limit on misses was given."""
    if sweep.max_missed_percent is None:
        return None
    remarks = dict(
        within="",
        under="holds at the darkest level tested",
        above="holds only in full light",
        nowhere="fails even in full light",
    )
    rows: list[list[Cell]] = []
    for mode in sweep.modes:
        for subset, lowest in sweep.curves[mode].lowest_levels_e.items():
            who: list[Cell] = [mode, subset, describe(sweep, subset), sweep.targets[subset]]
            original = sweep.own_light.missed_percent[subset].value
            rows.append([*who, original, *_light(sweep, lowest), remarks[lowest.lies]])
    columns = ["gain", "subset", "who", "people", "missed in full light %"]
    note = (
        "Each is a level that was tested; the limit is reached between it and the next darker one. "
        "A person counts once in each image that shows them."
    )
    if sweep.has_intervals:
        note += " The cautious answer is the bright end of the interval."
    return Table(
        "lowest_levels",
        f"The lowest light down to which at most {sweep.max_missed_percent:g}% are missed",
        [*columns, *_light_columns(sweep, sweep.has_intervals), "remark"],
        rows,
        note,
        decimals={columns[-1]: 1},
        caveat=sweep.caveat,
        digits=_DIGITS,
    )


def missed_table(sweep: Sweep, mode: str) -> Table:
    """The headline subset at each level, and then the share missed of the others."""
    first, *others = sweep.subsets

    def figures(level: Level) -> list[Cell]:
        missed, alarms = level.missed_percent, level.false_alarms_per_image
        return [
            *_estimate(sweep, missed.get(first, _UNKNOWN)),
            *_estimate(sweep, alarms.get(first, _UNKNOWN)),
            *(missed.get(subset, _UNKNOWN).value for subset in others),
        ]

    interval = [INTERVAL] if sweep.has_intervals else []
    shares = [f"{subset} missed %" if sweep.rules else "missed %" for subset in sweep.subsets]
    columns = [shares[0], *interval, "false alarms per image", *interval, *shares[1:]]
    return _by_level(
        sweep,
        mode,
        Table(
            f"missed_{mode}",
            f"People missed with {mode} gain, at a score threshold of {sweep.study.min_score:.4g}",
            columns,
            list(map(figures, _levels(sweep, mode))),
            f"The false alarms are those of subset {first}." if others else "",
            decimals=dict.fromkeys(shares, 1),
        ),
    )


def sweep_table(sweep: Sweep, mode: str) -> Table:
    """MR or AP at each level."""
    measures, kind = (sweep.measures, "images") if sweep.rules else (PAPER_MEASURES, "people")
    rows: list[list[Cell]] = [
        [
            *with_interval(level.scores, measures, sweep.has_intervals),
            *(len(level.too_dark), 100 * level.clipped_share),
        ]
        for level in _levels(sweep, mode)
    ]
    first, *rest = (heading(sweep, measure) for measure in measures)
    columns = [first, *([INTERVAL] if sweep.has_intervals else []), *rest, "too dark", "clipped"]
    title = f"With {mode} gain, in percent. {kind.capitalize()}: {len(sweep.subjects):,}."
    note = (
        f"Too dark is the number of {kind} that had less light than the level to begin with. "
        "Clipped is the share of pixels at 0 or at white."
    )
    if sweep.rules and sweep.has_intervals:
        note += " An MR of 0, or one that no resample changes, has no interval."
    table = Table(f"sweep_{mode}", title, columns, rows, note, decimals=dict.fromkeys(columns, 1))
    return _by_level(sweep, mode, table)


def half_table(sweep: Sweep) -> Table:
    remarks = dict(
        within="",
        under="has not halved at the darkest level tested",
        above="has halved at the brightest level tested",
        nowhere="nobody is found even in full light",
    )
    rows: list[list[Cell]] = [
        [mode, heading(sweep, measure), *_light(sweep, half), remarks[half.lies]]
        for mode in sweep.modes
        for measure in (sweep.measures if sweep.rules else ("mAP", "AP50", "AP75"))
        for half in [sweep.curves[mode].half_levels_e[measure]]
    ]
    return Table(
        "half_levels",
        "The light at which accuracy is half of that in full light",
        ["gain", "measure", *_light_columns(sweep, sweep.has_intervals), "remark"],
        rows,
        caveat=sweep.caveat,
        digits=_DIGITS,
    )


def _levels(sweep: Sweep, mode: str) -> list[Level]:
    return [*sweep.curves[mode].levels, sweep.own_light]


def _by_level(sweep: Sweep, mode: str, figures: Table) -> Table:
    """Put each level's light in front of its row of `figures`, whose first column is the main."""
    columns = ["exposure", *_light_columns(sweep, with_intervals=False)]
    rows: list[Sequence[Cell]] = [
        [
            "original (median)" if level is sweep.own_light else "darkened",
            level.electrons,
            *([sweep.optics.lux(level.electrons)] if sweep.optics else []),
            *row,
        ]
        for level, row in zip(_levels(sweep, mode), figures.rows, strict=True)
    ]
    return replace(
        figures,
        columns=[*columns, *figures.columns],
        rows=rows,
        bold=frozenset((at, len(columns)) for at in range(len(rows))),
        caveat=sweep.caveat,
        digits=_DIGITS,
    )


def _light_columns(sweep: Sweep, with_intervals: bool) -> list[str]:
    units = ["electrons", "lux"] if sweep.optics else ["electrons"]
    return [name for unit in units for name in ([unit, INTERVAL] if with_intervals else [unit])]


def _light(sweep: Sweep, level_e: Estimate) -> list[Cell]:
    in_lux = _estimate(sweep, sweep.in_lux(level_e)) if sweep.optics else []
    return [*_estimate(sweep, level_e), *in_lux]


def _estimate(sweep: Sweep, estimate: Estimate) -> list[Cell]:
    return [estimate.value, estimate.bounds] if sweep.has_intervals else [estimate.value]
