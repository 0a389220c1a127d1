"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.text import Text

from widerperson import progress
from widerperson.evaluation import Result
from widerperson.report.detector_tables import result_table
from widerperson.report.page import Page
from widerperson.report.table import Table

log = logging.getLogger(__name__)
stdout = Console(markup=False, highlight=False, emoji=False)
_PREFIXES = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "bold red")}


class _Handler(logging.Handler):
    """Prints through the progress bar's console, which keeps the bar beneath the messages."""

    def emit(self, record: logging.LogRecord) -> None:
        message = Text.assemble(_PREFIXES.get(record.levelno, ""), record.getMessage())
        progress.console.print(message, soft_wrap=True)


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    loggers, handler = [logging.getLogger(name) for name in ("widerperson", "rawlight")], _Handler()
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)


def print_json(value: Mapping[str, object]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_result(result: Result, as_json: bool = False) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print_tables(result_table(result))


def print_tables(*tables: Table) -> None:
    # In a pipe or a file, nothing calls for folding a table to 80 columns.
    console = stdout if stdout.is_terminal else Console(width=10_000)
    for at, table in enumerate(tables):
        console.line(int(at > 0))
        console.print(table.to_terminal())


def save_report(page: Page, path: Path) -> None:
    log.info("The report is %s, with its figures and tables in %s.", path, page.save(path))
