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
    return Page(contest.title, facts, [], [_ranking(contest, entries), _curves(entries)])


def _ranking(contest: Contest, entries: Sequence[Standing]) -> Section:
    subsets = _scored(entries[0])
    rows: list[list[Cell]] = [
        [
            *(entry.rank, entry.method or "Anonymous", entry.person or ""),
            *(entry.subsets[name]["mr_percent"] for name in subsets),
            *(entry.date, entry.number),
        ]
        for entry in entries
    ]
    columns = ["rank", "method", "by", *subsets, "date", "entry"]
    bold = frozenset((row, 3 + subsets.index(contest.ranked_by)) for row in range(len(rows)))
    table = Table("ranking", "Log-average miss rate (MR, %)", columns, rows, bold=bold)
    text = f"Lower is better. Entries are ranked by the MR on the subset {contest.ranked_by}."
    return Section("Ranking", text, [table])


def _curves(entries: Sequence[Standing]) -> Section:
    plots = []
    for name in _scored(entries[0]):
        shared = entries[0].subsets[name]
        curves = [_curve(entry, name) for entry in entries[:CURVES_SHOWN]]
        plots.append(curves_figure(name, curves, shared["definition"], shared["targets"]))
    shown = "each entry" if len(entries) <= CURVES_SHOWN else f"the best {CURVES_SHOWN} entries"
    text = f"The miss rate of {shown} as its score threshold falls. Entry numbers are in brackets."
    return Section("Curves", text, plots)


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
