"""A finished study, as a table of the low-light paper with that paper's figures beside ours."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from widerperson.evaluation.result import VERSIONS
from widerperson.experiments.light.presentation import (
    PAPER_MEASURES,
    finished_log,
    log_plot,
)
from widerperson.experiments.light.profiling import LightProfile
from widerperson.experiments.light.study import Scores
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.experiments.light.validating import Validation
from widerperson.experiments.plans.outcome import NOT_THE_PAPERS, save_table
from widerperson.experiments.reproduction.light_paper import Row
from widerperson.report import Cell, Figure, Page, Section, Table
from widerperson.report.plotting import legend_below, line_style, new_plot, styled
from widerperson.report.table import significant

_PLOTTED = ("mAP", "AP50", "AP75")


@dataclass(frozen=True)
class Line:
    """One row of a table: an interval, a level or a variant."""

    label: str
    position: float | None  # on a log axis; None for a variant
    ap_percent: Mapping[str, float | None]
    spread: Mapping[str, float] | None = None  # the standard deviation over runs


Lines = Sequence[tuple[Line, Line | None]]  # ours, and the paper's if it has that one


@dataclass(frozen=True)
class LightOutcome:
    name: str
    caveats: Sequence[str]  # the ways in which our study is not the paper's
    title: str
    axis: str  # what the lines are of
    lines: Lines

    @property
    def caveat(self) -> str:
        return " ".join([NOT_THE_PAPERS, *self.caveats]) if self.caveats else ""

    def tables(self) -> list[Table]:
        return [self.table()]

    def table(self) -> Table:
        example = self.lines[0][0]
        measures = list(example.ap_percent)[1:]
        sd_column = [] if example.spread is None else ["SD"]
        rows: list[list[Cell]] = []
        for ours, paper in self.lines:
            own, theirs = ours.ap_percent["mAP"], paper and paper.ap_percent["mAP"]
            gap = own - theirs if own is not None and isinstance(theirs, int | float) else None
            for whose, line, difference in (("ours", ours, gap), ("paper", paper, None)):
                if line:
                    first: list[Cell] = [line.label, whose, _decimal(line.ap_percent["mAP"])]
                    spread = [_decimal(line.spread["mAP"])] if line.spread else []
                    rest = (_decimal(line.ap_percent[measure]) for measure in measures)
                    rows.append([*first, *spread, difference, *rest])
        columns = [self.axis, "whose", "mAP", *sd_column, "difference", *measures]
        note = "AP is in percent, which the paper gives to whole numbers. The difference is in mAP."
        decimals = dict.fromkeys(columns, 1)
        return Table(
            self.name, self.title, columns, rows, note, decimals=decimals, caveat=self.caveat
        )

    @styled()
    def figure(self) -> Figure:
        are_variants = self.lines[0][0].position is None
        canvas, axes = (new_plot if are_variants else log_plot)(self.axis.capitalize(), "AP (%)")
        entries = []
        for at, measure in enumerate(_PLOTTED):
            style = line_style(at, markers=True)
            style.update(linestyle="none" if are_variants else "-", linewidth=1)
            hollow = dict(markerfacecolor="white", linestyle="none" if are_variants else ":")
            for side, own_style in ((1, style | hollow), (0, style)):
                points = [
                    (
                        line.position or n + 0.2 * side - 0.1,
                        line.ap_percent[measure],
                        (line.spread or {}).get(measure),
                    )
                    for n, pair in enumerate(self.lines)
                    if (line := pair[side])
                ]
                x, y, spreads = np.array(points, dtype=np.float64).reshape(-1, 3).T
                axes.errorbar(x, y, np.nan_to_num(spreads), **own_style)
            entries.append((Line2D([], [], **style), measure))
        if are_variants:
            labels = [ours.label.replace("-", "-\n") for ours, _ in self.lines]
            axes.set_xticks(range(len(labels)), labels)
        axes.set_ylim(0)
        marker = Line2D([], [], linestyle="none", marker="o", color="0.3", markerfacecolor="white")
        legend_below(canvas, [*entries, (marker, "paper")])
        return finished_log(canvas, self.caveat, self.name, "Filled: ours. Hollow: the paper's.")

    def to_dict(self) -> dict[str, Any]:
        rows = [
            dict(ours=asdict(ours), paper=paper and asdict(paper)) for ours, paper in self.lines
        ]
        return VERSIONS | {"plan": self.name, "caveats": list(self.caveats), "rows": rows}

    def save(self, folder: Path) -> None:
        items: list[Table | Figure] = [self.table(), self.figure()]
        section = Section("Ours beside the paper's", "Higher AP is better.", items)
        page = Page(self.title, {}, [self.caveat] if self.caveat else [], [section])
        save_table(folder / self.name, "reproduce", self.to_dict(), page)


def profile_lines(profile: LightProfile, axis: str, paper: Sequence[Row]) -> Lines:
    """Interval by interval, in order. The two have their own ends."""

    def line(low: float, high: float, ap_percent: Mapping[str, float | None]) -> Line:
        middle = (max(low, 1) * max(high, 1)) ** 0.5
        return Line(f"{low:,.0f} to {high:,.0f}", middle, ap_percent)

    ours = [line(each.low, each.high, _values(each.scores)) for each in profile.intervals[axis]]
    theirs = [line(a, b, dict(zip(PAPER_MEASURES, ap, strict=True))) for a, b, *ap in paper]
    return [(own, theirs[at] if len(ours) == len(theirs) else None) for at, own in enumerate(ours)]


def sweep_lines(sweep: Sweep, paper: Sequence[Row]) -> Lines:
    """The paper prints only some levels, rounded. Each goes beside the nearest of ours."""
    [curve] = sweep.curves.values()
    logs = np.log([level.electrons for level in curve.levels])
    theirs = {
        int(np.abs(logs - np.log(level)).argmin()): Line(
            significant(level), level, dict(zip(PAPER_MEASURES, figures, strict=True))
        )
        for level, *figures in paper
    }
    return [
        (
            Line(significant(each.electrons), each.electrons, _values(each.scores)),
            theirs.get(at),
        )
        for at, each in enumerate(curve.levels)
    ]


def variant_lines(
    validation: Validation, names: Sequence[str], paper: Mapping[str, Sequence[tuple[int, int]]]
) -> Lines:
    lines: list[tuple[Line, Line | None]] = []
    for at, name in enumerate(names):
        own = validation.variants[name]
        ours = Line(name, None, {m: own.mean(m) for m in paper}, {m: own.spread(m) for m in paper})
        means, spreads = ({m: row[at][part] for m, row in paper.items()} for part in (0, 1))
        lines.append((ours, Line(name, None, means, spreads)))
    return lines


def _decimal(value: float | None) -> float | None:
    return None if value is None else float(value)


def _values(scores: Scores) -> dict[str, float | None]:
    return {measure: scores[measure].value if scores else None for measure in PAPER_MEASURES}
