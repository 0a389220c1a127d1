"""Running a command: results go to standard output, and all else to standard error."""

import json
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import typer
from rich.text import Text

from rawlight.errors import InputError, UserError
from rawlight.progress import console, printable

_PREFIXES = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "bold red")}


class _Messages(logging.Handler):
    """Prints through the progress bar's console, which keeps the bar beneath the messages."""

    def emit(self, record: logging.LogRecord) -> None:
        text = "\n".join(map(printable, record.getMessage().split("\n")))
        console.print(Text.assemble(_PREFIXES.get(record.levelno, ""), text), soft_wrap=True)


def new_app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run(app: typer.Typer, name: str, arguments: Sequence[str] | None) -> None:
    """Run the program `name` and exit. With NAME_TRACEBACK=1, an error shows where it came from."""
    loggers, messages = [logging.getLogger(each) for each in {name, "rawlight"}], _Messages()
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(messages)
    try:
        _refusing_repeats(typer.main.get_command(app))(arguments, name)
    except (UserError, OSError) as error:
        if os.environ.get(f"{name.upper()}_TRACEBACK"):
            raise
        logging.getLogger(name).error("%s", _message(error))
        sys.exit(1)
    finally:
        for logger in loggers:
            logger.removeHandler(messages)
            logger.setLevel(logging.NOTSET)


def _refusing_repeats(command: Any) -> Any:
    """Of an option that takes one value and is given twice, Typer would keep the last."""
    make_parser = command.make_parser

    def strict_parser(context: Any) -> Any:
        parse = (parser := make_parser(context)).parse_args

        def parse_args(args: list[str]) -> Any:
            *parsed, given = parse(args)
            for option in given:
                if given.count(option) > 1 and not (option.multiple or option.is_flag):
                    raise InputError(f"{option.opts[0]} is given twice, and takes one value.")
            return *parsed, given

        parser.parse_args = parse_args
        return parser

    command.make_parser = strict_parser
    for inner in getattr(command, "commands", {}).values():
        _refusing_repeats(inner)
    return command


def print_json(value: Mapping[str, object]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def show(fields: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        print_json({"format_version": 1, **fields})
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


def _message(error: Exception) -> str:
    """The file first, as in our own errors.

    >>> _message(OSError(13, "Permission denied", "out/result.json"))
    'out/result.json: Permission denied.'
    """
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename2 or error.filename}: {error.strerror}."
    return str(error).strip()
