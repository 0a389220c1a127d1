"""A finished plan: our figures, the paper's, and the difference."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from widerperson.evaluation.result import VERSIONS
from widerperson.experiments.reproduction.plans import FPS, PLANS
from widerperson.outputs import Outputs, is_our_json
from widerperson.report.page import Page, Section
from widerperson.report.paper_figure import Point, paper_figure
from widerperson.report.table import Cell, Table


@dataclass(frozen=True)
class Outcome:
    name: str
    scores: Sequence[Sequence[Mapping[str, Any]]]  # by row, then by seed
    caveats: Sequence[str]

    @property
    def caveat(self) -> str:
        return " ".join(["Not comparable with the paper.", *self.caveats]) if self.caveats else ""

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
        rows: list[list[Cell]] = [
            [
                point.row,
                FPS if point.measure == FPS else f"{point.measure} MR %",
                point.ours,
                *[point.spread] * (seeds > 1),
                point.paper,
                point.difference,
            ]
            for point in self.points()
        ]
        notes = [f"Ours is the mean of {seeds} seeds, and SD their standard deviation."] * (
            seeds > 1
        )
        if any(FPS in row.paper for row in plan.rows):
            devices = sorted({score["device"] for row in self.scores for score in row})
            notes.append(f"Our FPS is the model's alone, on {' and '.join(devices)}.")
        columns = ["run", "measure", "ours", *["SD"] * (seeds > 1), "paper", "difference"]
        note = " ".join([*notes, plan.note]).strip()
        return Table(self.name, plan.title, columns, rows, note, caveat=self.caveat)

    def to_dict(self) -> dict[str, Any]:
        figures = [asdict(point) | {"difference": point.difference} for point in self.points()]
        return VERSIONS | {"plan": self.name, "caveats": list(self.caveats), "figures": figures}

    def save(self, folder: Path) -> None:
        """Write `NAME.json`, `NAME.html`, and the table and plot in `NAME_files/`."""
        plot = paper_figure(self.name, [p for p in self.points() if p.measure != FPS], self.caveat)
        section = Section("Ours beside the paper's", "Lower MR is better.", [self.table(), plot])
        notes = [self.caveat] if self.caveat else []
        page = Page(PLANS[self.name].title, {}, notes, [section])
        save_outcome(folder / f"{self.name}.json", self.to_dict(), page)


def save_outcome(file: Path, content: Mapping[str, Any], page: Page) -> None:
    """The JSON, and the page beside it."""

    def unrecorded() -> list[Path]:
        return [path for path in file.parent.glob("*.json") if is_our_json(path, "plan", "caveats")]

    Outputs(file.parent, "reproduce", unrecorded).write_json(file, content, indent=2)
    page.save(file.with_suffix(".html"))


def _measured(score: Mapping[str, Any], measure: str) -> float | None:
    """None for a subset with no targets."""
    if measure == FPS:
        return score["frames_per_second"]
    return score["subsets"][measure]["mr_percent"]
