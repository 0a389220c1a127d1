"""A finished study, as a table of the low-light paper with that paper's figures beside ours."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.analysis.light.profile import Profile
from widerperson.analysis.light.study import Scores
from widerperson.analysis.light.sweep import Sweep
from widerperson.analysis.light.validation import Validation
from widerperson.evaluation.result import VERSIONS
from widerperson.experiments.reproduction.light_paper import Row
from widerperson.experiments.reproduction.outcomes import save_outcome
from widerperson.report.light.beside import Line, Lines, beside_figure, beside_table
from widerperson.report.light.tables import PAPER_MEASURES, spell_electrons
from widerperson.report.page import Page, Section
from widerperson.report.table import Table


@dataclass(frozen=True)
class LightOutcome:
    name: str
    title: str
    axis: str  # what the lines are of
    lines: Lines
    caveats: Sequence[str]

    @property
    def caveat(self) -> str:
        return " ".join(["Not comparable with the paper.", *self.caveats]) if self.caveats else ""

    def table(self) -> Table:
        return beside_table(self.name, self.title, self.axis, self.lines, self.caveat)

    def to_dict(self) -> dict[str, Any]:
        rows = [
            dict(ours=asdict(ours), paper=paper and asdict(paper)) for ours, paper in self.lines
        ]
        return VERSIONS | {"plan": self.name, "caveats": list(self.caveats), "rows": rows}

    def save(self, folder: Path) -> None:
        """Write `NAME.json`, `NAME.html`, and the table and plot in `NAME_files/`."""
        plot = beside_figure(self.name, self.axis, self.lines, self.caveat)
        section = Section("Ours beside the paper's", "Higher AP is better.", [plot, self.table()])
        notes = [self.caveat] if self.caveat else []
        page = Page(self.title, {}, notes, [section])
        save_outcome(folder / f"{self.name}.json", self.to_dict(), page)


def profile_lines(profile: Profile, axis: str, paper: Sequence[Row]) -> Lines:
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
            spell_electrons(level), level, dict(zip(PAPER_MEASURES, figures, strict=True))
        )
        for level, *figures in paper
    }
    return [
        (
            Line(spell_electrons(each.electrons), each.electrons, _values(each.scores)),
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


def _values(scores: Scores) -> dict[str, float | None]:
    return {measure: scores[measure].value if scores else None for measure in PAPER_MEASURES}
