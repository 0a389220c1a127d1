"""The command line: parse, call the library, print. Only the command that is run is loaded."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Annotated

import typer

from rawlight import terminal
from widerperson.cli.commands import Command, ModelCommand, TrainCommand
from widerperson.version import __version__

# Each command's module, its function or its group of commands there, and its class.
_COMMANDS = {
    "demo": ("detectors", "demo", None),
    "doctor": ("system", "doctor", None),
    "train": ("detectors", "train", TrainCommand),
    "test": ("detectors", "test", ModelCommand),
    "detect": ("detectors", "detect", ModelCommand),
    "export": ("detectors", "export", ModelCommand),
    "propose": ("detectors", "propose", ModelCommand),
    "benchmark": ("plans", "benchmark", ModelCommand),
    "reproduce": ("plans", "reproduce", ModelCommand),
    "eval": ("scoring", "evaluate", Command),
    "compare": ("scoring", "compare", Command),
    "recall": ("scoring", "recall", Command),
    "stats": ("datasets", "stats", Command),
    "convert": ("datasets", "convert", Command),
    "light": ("light", "app", None),
    "curate": ("curation", "curate", None),
    "annotate": ("curation", "annotate", None),
    "leaderboard": ("curation", "leaderboard", None),
}


def main(arguments: Sequence[str] | None = None) -> None:
    first = next(iter(sys.argv[1:] if arguments is None else arguments), "")
    # From Python 3.12, compiling mmdet's source warns of its docstrings.
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=r".*\bmm(cv|det|engine)\b")
    atexit.register(_skip_last_collection)
    thresholds = gc.get_threshold()
    if first in _COMMANDS and _COMMANDS[first][2] is Command:
        # These only read boxes. Looking for garbage, and starting threads for matrix products that
        # never come, would take a quarter of their time.
        gc.set_threshold(1_000_000)
        if "numpy" not in sys.modules:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        terminal.run(_app([first] if first in _COMMANDS else _COMMANDS), "widerperson", arguments)
    finally:
        gc.set_threshold(*thresholds)


def _skip_last_collection() -> None:
    """Python looks for garbage before it exits. Without that, torch would report leaks."""
    if "torch" not in sys.modules:
        gc.freeze()


def _app(commands: Iterable[str]) -> typer.Typer:
    app = terminal.new_app(
        "Dense pedestrian detection: train, test, and score with the official miss rate (MR)."
    )
    app.callback()(_options)
    for name in commands:
        module, attribute, kind = _COMMANDS[name]
        command = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=kind)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass
