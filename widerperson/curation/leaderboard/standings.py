"""The ranking as a page, which is served, and can be saved to publish anywhere."""

from collections.abc import Sequence

import numpy as np

from widerperson.curation.leaderboard.board import Contest, Standing
from widerperson.curation.leaderboard.judging import CURVE_FPPI
from widerperson.report import Cell, Page, Section, Table
from widerperson.report.detector_figures import MissRateCurve, curves_figure

CURVES_SHOWN = 7  # as many as there are colours


def standings_page(contest: Contest, entries: Sequence[Standing]) -> Page:
    facts = {"Test images": f"{contest.images:,}", "Protocol": contest.protocol}
    if not entries:
        return Page(contest.title, facts, [], [Section("Ranking", "There are no entries yet.", [])])
    subsets = [name for name, subset in entries[0].subsets.items() if subset["targets"]]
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
    sections = [
        Section("Ranking", f"By the MR on {contest.ranked_by}. Lower is better.", [table]),
        Section("Curves", f"Of the best {min(len(entries), CURVES_SHOWN)}.", plots),
    ]
    return Page(contest.title, facts, [], sections)


def _curve(entry: Standing, subset: str) -> MissRateCurve:
    figures, name = entry.subsets[subset], f"{entry.method or 'Anonymous'} ({entry.number})"
    return MissRateCurve(
        name, figures["mr_percent"], np.array(CURVE_FPPI), np.array(figures["curve"])
    )
