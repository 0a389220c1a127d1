"""One look for all figures: a journal column wide, legible in grey, with fonts that embed."""

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Canvas
from matplotlib.font_manager import findfont, get_font
from matplotlib.ticker import FuncFormatter, NullFormatter

from rawlight.progress import printable
from widerperson.report.page import Figure

log = logging.getLogger(__name__)

COLUMN_IN, PAGE_IN = 3.5, 7.16  # the widths of an IEEE page
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^v"
_MAX_NAME = 32
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.88",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "legend.framealpha": 0.92,
    "legend.edgecolor": "0.8",
    "legend.fancybox": False,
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


@cache
def short(name: str) -> str:
    """A user's name, as a figure shows it."""
    text = printable(name)
    if not set(map(ord, text)) <= get_font(findfont("DejaVu Sans")).get_charmap().keys():
        log.warning("The figures' font cannot draw all of the name %r.", text)
    half = _MAX_NAME // 2
    return text if len(text) <= _MAX_NAME else f"{text[: half - 1]}…{text[-half:]}"


def legend(owner: Axes | Canvas, entries: Sequence[tuple[Artist, str]], **settings: Any) -> None:
    """Texts are set afterwards, because matplotlib drops a label that starts with `_`."""
    made = owner.legend([artist for artist, _ in entries], ["x"] * len(entries), **settings)
    for text, (_, label) in zip(made.get_texts(), entries, strict=True):
        text.set_text(label)


def clear_legend(canvas: Canvas, entries: Sequence[tuple[Artist, str]], **inside: Any) -> None:
    """Inside the plot if it is small enough to hide nothing, and otherwise below it."""
    if len(entries) <= 3 and max(len(label) for _, label in entries) <= 24:
        legend(canvas.axes[0], entries, **inside)
    else:
        legend_below(canvas, entries)


def legend_below(canvas: Canvas, entries: Sequence[tuple[Artist, str]]) -> None:
    """In as many columns as fit. The figure grows, so that the plot keeps its size."""
    columns = max(1, min(len(entries), 60 // (8 + max(len(label) for _, label in entries))))
    canvas.set_figheight(canvas.get_figheight() + 0.15 * math.ceil(len(entries) / columns))
    legend(canvas, entries, loc="outside lower center", ncols=columns, frameon=False)


def plain_numbers(axis: Axis) -> None:
    """For a logarithmic axis, whose default labels are formulas."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def finished(canvas: Canvas, name: str, caption: str, dpi: int = 300, caveat: str = "") -> Figure:
    """The `caveat` goes into the picture itself, as that travels alone."""
    if lines := textwrap.wrap(caveat, 74, max_lines=6, placeholder=" …"):
        canvas.set_figheight(canvas.get_figheight() + 0.11 * len(lines))
        canvas.suptitle("\n".join(lines), fontsize=6, color="#a04000")
    png, pdf = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `short` has said so
        canvas.savefig(png, format="png", dpi=dpi)
        canvas.savefig(pdf, format="pdf", dpi=dpi, metadata={"CreationDate": None})
    return Figure(name, caption, png.getvalue(), pdf.getvalue())
