"""The command line: parse, call the library, print."""

from collections.abc import Sequence

from rawlight import terminal
from rawlight.cli import calibrate, frames

app = terminal.new_app("Turn RAW frames into electrons, and darken them as a real sensor would.")
for command in (frames.info, calibrate.calibrate, frames.darken, frames.develop, frames.unprocess):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> None:
    terminal.run(app, "rawlight", arguments)
