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
    assert lines[1:4] == [r"\begin{tabular}{lr}", r"\toprule", rf"{escaped} & MR \% \\"]
    assert lines[6:8] == [r"b & - \\", r"c & 1,234 \\"]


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
