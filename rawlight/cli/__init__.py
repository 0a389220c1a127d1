"""The command line: parse, call the library, print."""

import logging
import os
import sys
from collections.abc import Sequence

import typer

from rawlight.cli import calibrate, frames
from rawlight.cli.output import Messages
from rawlight.errors import InputError

app = typer.Typer(
    help="Turn RAW frames into electrons, and darken them as a real sensor would.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (frames.info, calibrate.calibrate, frames.darken, frames.develop, frames.unprocess):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Set RAWLIGHT_TRACEBACK=1 to see where an error came from."""
    log, messages = logging.getLogger("rawlight"), Messages()
    log.addHandler(messages)
    try:
        app(arguments, "rawlight")
    except (InputError, OSError) as error:
        if os.environ.get("RAWLIGHT_TRACEBACK"):
            raise
        log.error("%s", error)
        sys.exit(1)
    finally:
        log.removeHandler(messages)
