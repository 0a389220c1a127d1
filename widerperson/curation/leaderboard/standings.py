"""The ranking as a page, which is served, and can be saved to publish anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from widerperson.curation.leaderboard.board import Contest, Standing
from widerperson.curation.leaderboard.judging import CURVE_FPPI
from widerperson.report import Cell, Page, Section, Table
from widerperson.report.detector_figures import MissRateCurve, curves_figure

CURVES_SHOWN = 7  # as many as there are colours


@dataclass(frozen=True, kw_only=True)
class StandingsPage(Page):
    """It lays out the first section, the ranking, in a way that fits long names and phones."""

    contest: Contest
    entries: Sequence[Standing]

    def render(
        self, template: str = "curation/leaderboard/standings.html", **context: object
    ) -> str:
        ranking, *others = self.sections
        shown = dict(
            page=replace(self, sections=others),
            ranking=ranking,
            contest=self.contest,
            entries=self.entries,
            subsets=_scored(self.entries[0]) if self.entries else [],
            own=0,  # the entry to mark
        )
        return super().render(template, **shown | context)


def standings_page(contest: Contest, entries: Sequence[Standing]) -> Page:
    facts = {"Test images": f"{contest.images:,}", "Protocol": contest.protocol}
    if not entries:
        empty = Section("Ranking", "There are no entries yet.", [])
        return StandingsPage(contest.title, facts, [], [empty], contest=contest, entries=entries)
    subsets = _scored(entries[0])
    rows: list[list[Cell]] = [
        [
            *(entry.rank, entry.method or "Anonymous", entry.person or "", entry.date),
            *(entry.subsets[name]["mr_percent"] for name in subsets),
            entry.number,
        ]
        for entry in entries
    ]
    columns = ["rank", "method", "by", "date", *subsets, "entry"]
    bold = frozenset((row, 4 + subsets.index(contest.ranked_by)) for row in range(len(rows)))
    table = Table("ranking", "Miss rate (MR) in percent", columns, rows, bold=bold)
    plots = [
        curves_figure(
            name,
            [_curve(e, name) for e in entries[:CURVES_SHOWN]],
            shared["definition"],
            shared["targets"],
        )
        for name, shared in entries[0].subsets.items()
        if name in subsets
    ]
    ranking = (
        "Each score is a log-average miss rate (MR) in percent, on one subset of the people. "
        f"Lower is better. Entries are ranked by the MR on {contest.ranked_by}."
    )
    shown = "each entry" if len(entries) <= CURVES_SHOWN else f"the best {CURVES_SHOWN} entries"
    curves = (
        f"The miss rate of {shown} as its score threshold falls. Entry numbers are in brackets."
    )
    sections = [Section("Ranking", ranking, [table]), Section("Curves", curves, plots)]
    return StandingsPage(contest.title, facts, [], sections, contest=contest, entries=entries)


def placing(contest: Contest, entry: Standing, count: int) -> str:
    """An entry's rank among `count`, and its scores, in a sentence or two."""
    scores = {
        name: f"{entry.subsets[name]['mr_percent']:.2f}% on {name}" for name in _scored(entry)
    }
    first = (
        f"Entry {entry.number} is ranked {entry.rank} of {count:,}, "
        f"with a miss rate of {scores.pop(contest.ranked_by)}."
    )
    return f"{first} It has {', '.join(scores.values())}." if scores else first


def _scored(entry: Standing) -> list[str]:
    return [name for name, subset in entry.subsets.items() if subset["targets"]]


def _curve(entry: Standing, subset: str) -> MissRateCurve:
    figures, name = entry.subsets[subset], f"{entry.method or 'Anonymous'} ({entry.number})"
    return MissRateCurve(
        name, figures["mr_percent"], np.array(CURVE_FPPI), np.array(figures["curve"])
    )
