"""A finished plan: our figures, the paper's, and the difference."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from widerperson.evaluation.result import VERSIONS
from widerperson.experiments.reproduction.plans import FPS, PLANS
from widerperson.outputs import Outputs
from widerperson.report import Cell, Figure, Page, Section, Table
from widerperson.report.plotting import finished, legend_below, line_style, new_plot, styled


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
    canvas, axes = new_plot("MR (%)", "", 0.85 + 0.36 * len(rows))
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
    legend_below(canvas, [*entries, (hollow, "paper")])
    axes.set_yticks(range(len(rows)), rows)
    axes.set_yticks(np.arange(len(rows)) + 0.5, minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(False, axis="y")
    axes.grid(True, axis="y", which="minor")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    caption = (
        "Filled: ours, with a standard deviation either side if there are several seeds. "
        "Hollow: the paper's."
    )
    return finished(canvas, name, caption, caveat=caveat)


@dataclass(frozen=True)
class PaperTable:
    """One of the papers' tables, with our figures beside theirs."""

    name: str
    caveats: Sequence[str]  # the ways in which our runs are not the paper's

    @property
    def caveat(self) -> str:
        return " ".join(["Not comparable with the paper.", *self.caveats]) if self.caveats else ""

    def to_dict(self) -> dict[str, Any]:
        return VERSIONS | {"plan": self.name, "caveats": list(self.caveats)}

    def _save(self, folder: Path, table: Table, plot: Figure, legend: str) -> None:
        """Write `NAME.json`, `NAME.html`, and the table and plot in `NAME_files/`."""
        section = Section("Ours beside the paper's", legend, [table, plot])
        page = Page(table.title, {}, [self.caveat] if self.caveat else [], [section])
        with (outputs := Outputs(folder, "reproduce")).locked(wait=True):
            outputs.write_json(folder / f"{self.name}.json", self.to_dict(), indent=2)
            page.save(folder / f"{self.name}.html")


@dataclass(frozen=True)
class Outcome(PaperTable):
    scores: Sequence[Sequence[Mapping[str, Any]]]  # by row, then by seed

    def points(self) -> list[Point]:
        points = []
        for row, scores in zip(PLANS[self.name].rows, self.scores, strict=True):
            for measure, paper in row.paper.items():
                values = [value for s in scores if (value := _measured(s, measure)) is not None]
                mean = fmean(values) if values else None
                spread = stdev(values) if len(values) > 1 else None
                points.append(Point(row.label, measure, values, mean, spread, paper))
        return points

    def table(self) -> Table:
        plan, seeds = PLANS[self.name], len(self.scores[0])
        columns, notes = ["run", "measure", "ours", "SD", "paper", "difference"], []
        rows: list[list[Cell]] = []
        for each in self.points():
            measure = FPS if each.measure == FPS else f"{each.measure} MR %"
            rows.append([each.row, measure, each.ours, each.spread, each.paper, each.difference])
        if seeds > 1:
            notes.append(f"Ours is the mean of {seeds} seeds, and SD their standard deviation.")
        else:
            columns.remove("SD")
            rows = [row[:3] + row[4:] for row in rows]
        if any(FPS in row.paper for row in plan.rows):
            devices = sorted({score["device"] for row in self.scores for score in row})
            notes.append(f"Our FPS is the model's alone, on {' and '.join(devices)}.")
        note = " ".join([*notes, plan.note]).strip()
        return Table(self.name, plan.title, columns, rows, note, caveat=self.caveat)

    def to_dict(self) -> dict[str, Any]:
        figures = [asdict(point) | {"difference": point.difference} for point in self.points()]
        return super().to_dict() | {"figures": figures}

    def save(self, folder: Path) -> None:
        plot = paper_figure(self.name, [p for p in self.points() if p.measure != FPS], self.caveat)
        self._save(folder, self.table(), plot, "Lower MR is better.")


def _measured(score: Mapping[str, Any], measure: str) -> float | None:
    """None for a subset with no targets."""
    if measure == FPS:
        return score["frames_per_second"]
    return score["subsets"][measure]["mr_percent"]
