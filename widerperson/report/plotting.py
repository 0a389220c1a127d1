"""One look for all figures: a journal column wide, legible in grey, with fonts that embed."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FuncFormatter, NullFormatter

from widerperson.report.lettering import letter, width_in, wrapped
from widerperson.report.page import Figure

COLUMN_IN, PAGE_IN = 3.5, 7.16  # the widths of an IEEE page
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^v"
_TITLE_PT, _LEGEND_PT, _NOTE_PT = 8, 7, 6
_HANDLE_IN = 0.48  # a legend's sample of a line, with the gaps on both sides
_LINE_SPACING = 1.3  # in font sizes
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": _TITLE_PT,
    "legend.fontsize": _LEGEND_PT,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.88",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a $ in a detector's name is not a formula
}


@contextmanager
def styled() -> Iterator[None]:
    """Our settings, whatever the user's matplotlibrc or notebook has set. Also a decorator."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def new_plot(x_label: str, y_label: str, height_in: float = 2.7) -> tuple[Canvas, Axes]:
    canvas = Canvas((COLUMN_IN, height_in))
    axes = canvas.add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label)
    return canvas, axes


def line_style(at: int, markers: bool = False) -> dict[str, Any]:
    """The first 28 all differ."""
    style = {"color": COLOURS[at % len(COLOURS)], "linestyle": _DASHES[at % len(_DASHES)]}
    return style | ({"marker": _MARKERS[at % len(_MARKERS)]} if markers else {})


def text_height_in(text: str, size_pt: float) -> float:
    return len(text.splitlines()) * size_pt * _LINE_SPACING / 72


def _grow(canvas: Canvas, by_in: float) -> None:
    """So that the plot keeps its size, however much text is put around it."""
    canvas.set_figheight(canvas.get_figheight() + by_in)


def set_title(canvas: Canvas, name: str) -> None:
    title = wrapped(name, canvas.get_figwidth() - 0.9, _TITLE_PT)
    canvas.axes[0].set_title(title)
    _grow(canvas, text_height_in(title.partition("\n")[2], _TITLE_PT))


def legend_below(canvas: Canvas, entries: Sequence[tuple[Artist, str]]) -> None:
    """Under the plot, where it hides nothing, in as many columns as fit. Long labels wrap."""
    room_in = canvas.get_figwidth()
    labels = [wrapped(label, room_in - _HANDLE_IN - 0.1, _LEGEND_PT) for _, label in entries]
    column_in = _HANDLE_IN + max(width_in(label, _LEGEND_PT) for label in labels)
    columns = max(1, min(len(entries), int(room_in / column_in)))
    first_column = labels[: math.ceil(len(labels) / columns)]
    _grow(canvas, sum(text_height_in(label, _LEGEND_PT) + 0.03 for label in first_column))
    handles = [artist for artist, _ in entries]
    legend = canvas.legend(
        handles, ["x"] * len(labels), loc="outside lower center", ncols=columns, frameon=False
    )
    # Set afterwards, because matplotlib drops a label that starts with `_`.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def note_above(canvas: Canvas, text: str, colour: str = "black") -> None:
    """Small print in the picture itself, as a saved picture travels without its caption."""
    note = wrapped(text, canvas.get_figwidth() - 0.2, _NOTE_PT)
    _grow(canvas, text_height_in(note, _NOTE_PT))
    canvas.suptitle(note, fontsize=_NOTE_PT, color=colour)


def plain_numbers(axis: Axis) -> None:
    """For a logarithmic axis, whose default labels are formulas."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def finished(canvas: Canvas, name: str, caption: str, dpi: int = 300, caveat: str = "") -> Figure:
    """Draw the figure as PNG and PDF, with the `caveat` in the picture."""
    if caveat:
        note_above(canvas, caveat, "#a04000")
    key = letter(canvas)
    png, pdf = io.BytesIO(), io.BytesIO()
    canvas.set_dpi(dpi)
    if layout := canvas.get_layout_engine():  # once, where saving would do it for each file
        layout.execute(canvas)
        canvas.set_layout_engine(None)
    canvas.savefig(png, format="png", dpi=dpi, pil_kwargs=dict(compress_level=3))
    canvas.savefig(pdf, format="pdf", dpi=dpi, metadata={"CreationDate": None})
    return Figure(name, f"{caption} {key}".strip(), png.getvalue(), pdf.getvalue())
