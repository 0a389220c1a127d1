"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich import progress
from rich.console import Console

_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _stderr.print(f"{record.levelname.capitalize()}: {printable(record.getMessage())}")


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def track(files: Sequence[Path], title: str) -> Iterator[Path]:
    """A bar with the time left in a terminal, and a line for each file elsewhere."""
    if len(files) > 1 and _stderr.is_terminal:
        yield from progress.track(files, title, console=_stderr, transient=True)
        return
    for number, file in enumerate(files, start=1):
        if len(files) > 1:
            _stderr.print(f"{title} {number}/{len(files)}: {printable(file.name)}")
        yield file


def show(fields: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"format_version": 1, **fields}, indent=2, allow_nan=False))
        return
    for name, value in fields.items():
        print(f"{name:<18}{printable(_spell(value))}")


def _spell(value: object) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, list | tuple):
        separator = " " if all(isinstance(each, int | float) for each in value) else "; "
        return separator.join(map(_spell, value)) or "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
