"""A table, and its forms for a terminal, a spreadsheet and a paper. Text stays text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import rich.table
from rich import box
from rich.console import Group
from rich.text import Text

from rawlight.progress import printable

Cell = str | int | float | None

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "≥": r"$\geq$"}
    | {character: f"{{{character}}}" for character in "[*"}  # would be options of the last row's \\
)


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    bold: frozenset[tuple[int, int]] = field(default_factory=frozenset)  # (row, column)
    decimals: dict[str, int] = field(default_factory=dict)  # by column, where they are not 2
    caveat: str = ""  # what must stay with the figures, in every form of the table

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) for row in self.rows)

    def headings(self) -> list[str]:
        return list(map(printable, self.columns))

    def spelled(self) -> list[list[str]]:
        """The cells as a reader sees them."""
        decimals = [self.decimals.get(heading, 2) for heading in self.columns]
        return [list(map(_spell, row, decimals)) for row in self.rows]

    def to_terminal(self) -> Group:
        table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False)
        for at, heading in enumerate(self.headings()):
            side: rich.console.JustifyMethod = "left" if self.is_text(at) else "right"
            table.add_column(Text(heading), justify=side, overflow="fold")
        for row, cells in enumerate(self.spelled()):
            styles = ("bold" if (row, at) in self.bold else "" for at in range(len(cells)))
            table.add_row(*map(Text, cells, styles))
        note = [Text(printable(self.note), "dim")] if self.note else []
        caveat = [Text(printable(self.caveat), "yellow")] if self.caveat else []
        return Group(Text(printable(self.title)), *caveat, table, *note)

    def to_csv(self) -> str:
        """Numbers are not rounded. Excel needs the byte-order mark to take the text for UTF-8."""
        text = io.StringIO()
        columns, caveat = (["caveat"], [self.caveat]) if self.caveat else ([], [])
        rows = [[_inert(cell) for cell in [*self.columns, *columns]]]
        rows += [[_inert(cell) for cell in [*row, *caveat]] for row in self.rows]
        csv.writer(text, lineterminator="\n").writerows(rows)
        return f"\ufeff{text.getvalue()}"

    def to_markdown(self) -> str:
        def line(cells: Iterable[str]) -> str:
            return f"| {' | '.join(cells)} |\n"

        sides = ("---" if self.is_text(at) else "--:" for at in range(len(self.columns)))
        rows = [line(map(_markdown, cells)) for cells in [self.headings(), *self.spelled()]]
        table = "".join([rows[0], line(sides), *rows[1:]])
        title, caveat, note = map(_markdown, (self.title, self.caveat, self.note))
        parts = (f"**{title}**", caveat, table.rstrip(), note)
        return "\n\n".join(filter(None, parts)) + "\n"

    def to_latex(self) -> str:
        """A `tabular` for `\\input`, which needs the booktabs package."""

        def line(cells: Sequence[str], row: int = -1) -> str:
            escaped = (re.sub(r"^-(?=\d)", "$-$", cell.translate(_LATEX)) for cell in cells)
            marked = (
                rf"\textbf{{{cell}}}" if (row, column) in self.bold else cell
                for column, cell in enumerate(escaped)
            )
            return " & ".join(marked) + r" \\"

        alignment = "".join("l" if self.is_text(at) else "r" for at in range(len(self.columns)))
        across = rf"\multicolumn{{{len(self.columns)}}}{{l}}"
        caveat = textwrap.wrap(printable(self.caveat), 70)
        lines = [
            f"% {printable(self.title)}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line(self.headings()),
            r"\midrule",
            *(line(cells, row) for row, cells in enumerate(self.spelled())),
            r"\bottomrule",
            *(rf"{across}{{\footnotesize {part.translate(_LATEX)}}} \\" for part in caveat),
            r"\end{tabular}",
        ]
        return "".join(f"{each}\n" for each in lines)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", printable(text))


def _spell(cell: Cell, decimals: int) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:.{decimals}f}"


def _inert(cell: Cell) -> Cell:
    """A spreadsheet runs text that starts with one of these as a formula, unless it is quoted."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
