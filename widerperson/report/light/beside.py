"""Our figures for a table of the low-light paper, beside its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.lines import Line2D

from widerperson.report.light.figures import log_plot, signed
from widerperson.report.page import Figure
from widerperson.report.plotting import legend_below, line_style, new_plot, styled
from widerperson.report.table import Cell, Table

_PLOTTED = ("mAP", "AP50", "AP75")


@dataclass(frozen=True)
class Line:
    """One row of a table: an interval, a level or a variant."""

    label: str
    position: float | None  # on a log axis; None for a variant
    ap_percent: Mapping[str, float | None]
    spread: Mapping[str, float] | None = None  # the standard deviation over runs


Lines = Sequence[tuple[Line, Line | None]]  # ours, and the paper's if it has that one


def beside_table(name: str, title: str, axis: str, lines: Lines, caveat: str) -> Table:
    measures, has_spread = list(lines[0][0].ap_percent)[1:], lines[0][0].spread is not None
    rows: list[list[Cell]] = []
    for ours, paper in lines:
        own, theirs = ours.ap_percent["mAP"], paper and paper.ap_percent["mAP"]
        gap = own - theirs if own is not None and isinstance(theirs, int | float) else None
        for whose, line, difference in (("ours", ours, gap), ("paper", paper, None)):
            if line:
                first: list[Cell] = [line.label, whose, _decimal(line.ap_percent["mAP"])]
                spread = [_decimal(line.spread["mAP"])] if line.spread else []
                rest = (_decimal(line.ap_percent[measure]) for measure in measures)
                rows.append([*first, *spread, difference, *rest])
    columns = [axis, "whose", "mAP", *["SD"] * has_spread, "difference", *measures]
    note = "AP is in percent, which the paper gives to whole numbers. The difference is in mAP."
    return Table(
        name, title, columns, rows, note, decimals=dict.fromkeys(columns, 1), caveat=caveat
    )


@styled()
def beside_figure(name: str, axis: str, lines: Lines, caveat: str) -> Figure:
    are_variants = lines[0][0].position is None
    canvas, axes = (new_plot if are_variants else log_plot)(axis.capitalize(), "AP (%)")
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
                for n, pair in enumerate(lines)
                if (line := pair[side])
            ]
            x, y, spreads = np.array(points, dtype=np.float64).reshape(-1, 3).T
            axes.errorbar(x, y, np.nan_to_num(spreads), **own_style)
        entries.append((Line2D([], [], **style), measure))
    if are_variants:
        axes.set_xticks(range(len(lines)), [ours.label.replace("-", "-\n") for ours, _ in lines])
    axes.set_ylim(0)
    marker = Line2D([], [], linestyle="none", marker="o", color="0.3", markerfacecolor="white")
    legend_below(canvas, [*entries, (marker, "paper")])
    return signed(canvas, caveat, name, "Filled: ours. Hollow: the paper's.")


def _decimal(value: float | None) -> float | None:
    return None if value is None else float(value)
