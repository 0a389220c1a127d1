"""Printing results, on standard output."""

import logging
from pathlib import Path

from rich.console import Console

from rawlight.terminal import print_json
from widerperson.evaluation import Result
from widerperson.report import Page, Table
from widerperson.report.detector_tables import group_table, result_table

log = logging.getLogger(__name__)
stdout = Console(markup=False, highlight=False, emoji=False)


def print_result(result: Result, as_json: bool = False) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print_tables(*result_tables(result))


def result_tables(result: Result) -> list[Table]:
    return [result_table(result), group_table(result)] if result.groups else [result_table(result)]


def print_tables(*tables: Table) -> None:
    # In a pipe or a file, nothing calls for folding a table to 80 columns.
    console = stdout if stdout.is_terminal else Console(width=10_000)
    for at, table in enumerate(tables):
        console.line(int(at > 0))
        console.print(table.to_terminal())


def save_report(page: Page, path: Path) -> None:
    log.info("The report is %s, with its figures and tables in %s.", path, page.save(path))
