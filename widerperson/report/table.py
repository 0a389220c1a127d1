"""A table, and its forms for a terminal, a spreadsheet and a paper. Text stays text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import rich.table
from rich import box
from rich.console import Group
from rich.text import Text

from rawlight.progress import printable


@dataclass(frozen=True)
class Mean:
    """Of several runs, with their standard deviation."""

    value: float
    deviation: float


Bounds = tuple[float | None, float | None]  # of an interval; None for an end that is unknown
Cell = str | int | float | Bounds | Mean | None
INTERVAL = "95% interval"  # heads a column of Bounds, which belong to the column before it

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "≥": r"$\geq$"}
    | {"±": r"$\pm$"}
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
    digits: Mapping[str, int] = field(default_factory=dict)  # significant ones, in their place
    rule_above: int | None = None  # the row from which the figures are of another kind

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) for row in self.rows)

    def headings(self) -> list[str]:
        return list(map(printable, self.columns))

    def spelled(self) -> list[list[str]]:
        """The cells as a reader sees them."""
        return [[self._spell(cell, at) for at, cell in enumerate(row)] for row in self.rows]

    def _spell(self, cell: Cell, column: int) -> str:
        if cell is None or cell == (None, None):
            return "-"
        if isinstance(cell, str):
            return printable(cell)
        if isinstance(cell, Mean):
            return f"{self._spell(cell.value, column)} ± {self._spell(cell.deviation, column)}"
        if isinstance(cell, tuple):
            low, high = (self._spell(end, column - 1) for end in cell)
            if None in cell:
                return f"up to {high}" if cell[0] is None else f"{low} or more"
            return f"{low} to {high}"
        if (heading := self.columns[column]) in self.digits:
            return significant(cell, self.digits[heading])
        return f"{cell:,}" if isinstance(cell, int) else f"{cell:.{self.decimals.get(heading, 2)}f}"

    def to_terminal(self) -> Group:
        table, spelled = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False), self.spelled()
        for at, heading in enumerate(self.headings()):
            side: rich.console.JustifyMethod = "left" if self.is_text(at) else "right"
            # In a narrow terminal names fold, and numbers stay whole.
            widths = [] if self.is_text(at) else [len(cells[at]) for cells in spelled]
            is_whole = len(heading) <= max(widths, default=-1)
            table.add_column(Text(heading), justify=side, overflow="fold", no_wrap=is_whole)
        for row, cells in enumerate(spelled):
            if row == self.rule_above:
                table.add_row()
            styles = ("bold" if (row, at) in self.bold else "" for at in range(len(cells)))
            table.add_row(*map(Text, cells, styles))
        note = [Text(printable(self.note), "dim")] if self.note else []
        caveat = [Text(printable(self.caveat), "yellow")] if self.caveat else []
        return Group(Text(printable(self.title)), *caveat, table, *note)

    def to_csv(self) -> str:
        """Numbers are not rounded, and an interval's ends and a deviation each have a column.

        Excel needs the byte-order mark to take the text for UTF-8.
        """
        text = io.StringIO()
        split = [pair for at in range(len(self.columns)) for pair in self._csv_columns(at)]
        if self.caveat:
            split.append(("caveat", [self.caveat] * len(self.rows)))
        rows = zip(*([heading, *cells] for heading, cells in split), strict=True)
        csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        return f"\ufeff{text.getvalue()}"

    def _csv_columns(self, at: int) -> Iterator[tuple[str, list[Cell]]]:
        heading, cells = self.columns[at], [row[at] for row in self.rows]
        if any(isinstance(cell, tuple) for cell in cells):
            for end, word in enumerate(("from", "to")):
                ends: list[Cell] = [c[end] if isinstance(c, tuple) else None for c in cells]
                yield f"{self.columns[at - 1]}, {heading} {word}", ends
            return
        yield heading, [cell.value if isinstance(cell, Mean) else cell for cell in cells]
        if any(isinstance(cell, Mean) for cell in cells):
            yield f"{heading}, SD", [c.deviation if isinstance(c, Mean) else None for c in cells]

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
            escaped = (
                re.sub(r"(?:^|(?<= to ))-(?=\d)", "$-$", cell.translate(_LATEX)) for cell in cells
            )
            marked = (
                rf"\textbf{{{cell}}}" if (row, column) in self.bold else cell
                for column, cell in enumerate(escaped)
            )
            return " & ".join(marked) + r" \\"

        alignment = "".join("l" if self.is_text(at) else "r" for at in range(len(self.columns)))
        across = rf"\multicolumn{{{len(self.columns)}}}{{l}}"
        caveat = textwrap.wrap(printable(self.caveat), 70)
        body = [line(cells, row) for row, cells in enumerate(self.spelled())]
        if self.rule_above is not None:
            body.insert(self.rule_above, r"\midrule")
        lines = [
            *(f"% {printable(text)}" for text in (self.title, self.note) if text),
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line(self.headings()),
            r"\midrule",
            *body,
            r"\bottomrule",
            *(rf"{across}{{\footnotesize {part.translate(_LATEX)}}} \\" for part in caveat),
            r"\end{tabular}",
        ]
        return "".join(f"{each}\n" for each in lines)


def significant(value: float, digits: int = 3) -> str:
    """Spell a number to so many significant digits, or as a whole number if it has more.

    >>> [significant(each) for each in (0.01234, 1.93, 10, 24.56, 6969.2)]
    ['0.0123', '1.93', '10', '24.6', '6,969']
    """
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", printable(text))


def _inert(cell: Cell) -> Cell:
    """A spreadsheet runs text that starts with one of these as a formula, unless it is quoted."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
