"""The command line: parse, call the library, print. Only a command that needs torch loads it."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from widerperson.cli import (
    curation,
    datasets,
    detectors,
    light,
    output,
    reproduction,
    scoring,
    system,
)
from widerperson.errors import WiderPersonError
from widerperson.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(detectors.demo)
app.command()(system.doctor)
app.command()(detectors.train)
app.command()(detectors.test)
app.command()(detectors.detect)
app.command()(detectors.propose)
app.command()(reproduction.reproduce)
app.command("eval")(scoring.evaluate)
app.command()(scoring.compare)
app.command()(scoring.recall)
app.command()(datasets.stats)
app.command()(datasets.convert)
app.add_typer(light.app, name="light")
app.command()(curation.curate)
app.add_typer(curation.annotate, name="annotate")
app.add_typer(curation.leaderboard, name="leaderboard")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _widerperson(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Dense pedestrian detection: train, test, and score with the official miss rate (MR)."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Set WIDERPERSON_TRACEBACK=1 to see where an error came from."""
    atexit.register(gc.freeze)  # or Python looks for garbage first, a tenth of `eval`'s time
    with output.messages_on_stderr():
        try:
            app(_unfolded(_served(sys.argv[1:] if arguments is None else arguments)), "widerperson")
        except (WiderPersonError, OSError) as error:
            if os.environ.get("WIDERPERSON_TRACEBACK"):
                raise
            logging.getLogger(__name__).error("%s", _message(error))
            sys.exit(1)


def _message(error: Exception) -> str:
    """The file first, as in our own errors.

    >>> _message(OSError(28, "No space left on device", "out/result.json"))
    'out/result.json: No space left on device.'
    """
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename2 or error.filename}: {error.strerror}."
    return str(error).strip()


def _served(arguments: Sequence[str]) -> list[str]:
    """Give the two servers their default command, which Typer lacks.

    >>> _served(["annotate", "photos"]), _served(["annotate", "export", "out"])
    (['annotate', 'serve', 'photos'], ['annotate', 'export', 'out'])
    """
    first, second, *_ = [*arguments, "-h", "-h"]
    group = dict(annotate=curation.annotate, leaderboard=curation.leaderboard).get(first)
    if not group or second in ("-h", "--help", *(each.name for each in group.registered_commands)):
        return list(arguments)
    return [first, "serve", *arguments[1:]]


def _unfolded(arguments: Sequence[str]) -> list[str]:
    """Rewrite mmdet's options of several values, or of an optional one, which Typer lacks.

    >>> _unfolded(["--cfg-options", "a=1", "b=2", "--resume", "iter_5.pth"])
    ['--cfg-options', 'a=1', '--cfg-options', 'b=2', '--resume-from', 'iter_5.pth']
    """
    unfolded: list[str] = []
    for argument in arguments:
        is_value = not argument.startswith("-")
        several = ["--cfg-options", *["--data-root"] * (unfolded[:1] == ["reproduce"])]
        if is_value and "=" in argument and len(unfolded) > 1 and unfolded[-2] in several:
            unfolded.append(unfolded[-2])
        elif is_value and unfolded[-1:] == ["--resume"]:
            if argument == "auto":
                continue
            if argument.endswith(".pth"):
                unfolded[-1] = "--resume-from"
        unfolded.append(argument)
    return unfolded
