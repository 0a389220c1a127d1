import csv
import io

import pytest
from rich.console import Console

from widerperson.report import Table


def table(name):
    return Table("t", name, [name, "MR %"], [[name, -1.005], ["b", None], ["c", 1234]], name)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_a_formula_stays_text_in_csv_and_a_negative_number_a_number(name):
    header, first, second, third = csv.reader(io.StringIO(table(name).to_csv()[1:]))
    assert header[0][0] == first[0][0] == "'"
    assert (first[1], second[1], third[1]) == ("-1.005", "", "1234")


def test_latex_escapes_every_special_character():
    lines = table("[a]_$\\input{x}&<%>\n~^#").to_latex().splitlines()
    escaped = (
        r"{[}a]\_\$\textbackslash{}input\{x\}\&\textless{}\%\textgreater{} "
        r"\textasciitilde{}\textasciicircum{}\#"
    )
    assert [line[:2] for line in lines[:2]] == ["% ", "% "]  # the title and the note
    assert lines[2:5] == [r"\begin{tabular}{lr}", r"\toprule", rf"{escaped} & MR \% \\"]
    assert lines[7:9] == [r"b & - \\", r"c & 1,234 \\"]


def test_markdown_escapes_what_would_end_a_cell_or_make_a_tag():
    assert "| \\<b\\>\\|\\*a | -1.00 |" in table("<b>|*a").to_markdown()


def test_a_caveat_stays_with_the_figures_in_every_form():
    marked = Table("t", "t", ["a"], [[1]], caveat="Cut short.")
    assert all(
        "Cut short." in form() for form in (marked.to_csv, marked.to_latex, marked.to_markdown)
    )


def test_markup_and_escapes_stay_text_in_a_terminal():
    console = Console(file=io.StringIO())
    console.print(table("[red]\x1b[2J:smile:").to_terminal())
    assert console.file.getvalue().count("[red] [2J:smile:") == 4


def test_an_interval_is_one_column_for_a_reader_and_two_numbers_for_a_spreadsheet():
    rows = [[-1.5, (-2.25, -0.5)], [3.0, (2.0, None)], [None, (None, None)]]
    gaps = Table("t", "t", ["gap", "95% interval"], rows, decimals={"gap": 1})
    assert [cells[1] for cells in gaps.spelled()] == ["-2.2 to -0.5", "2.0 or more", "-"]
    assert r"$-$1.5 & $-$2.2 to $-$0.5 \\" in gaps.to_latex()
    assert list(csv.reader(io.StringIO(gaps.to_csv()[1:]))) == [
        ["gap", "gap, 95% interval from", "gap, 95% interval to"],
        ["-1.5", "-2.25", "-0.5"],
        ["3.0", "2.0", ""],
        ["", "", ""],
    ]


def test_long_names_leave_the_numbers_whole_in_a_narrow_terminal():
    row = ["a" * 90, "b" * 90, -12.345, (-14.5, -10.25)]
    console = Console(file=io.StringIO(), width=60)
    console.print(Table("t", "t", ["A", "B", "B - A", "95% interval"], [row]).to_terminal())
    assert "-12.35   -14.50 to -10.25" in console.file.getvalue()
