"""The command line: parse, call the library, print. Only a command that needs torch loads it."""

import atexit
import gc
from collections.abc import Sequence
from typing import Annotated

import typer

from rawlight import terminal
from widerperson.cli import curation, datasets, detectors, light, reproduction, scoring, system
from widerperson.cli.commands import Command, ModelCommand
from widerperson.version import __version__

app = terminal.new_app(
    "Dense pedestrian detection: train, test, and score with the official miss rate (MR)."
)
app.command()(detectors.demo)
app.command()(system.doctor)
app.command(cls=detectors.TrainCommand)(detectors.train)
for command in (detectors.test, detectors.detect, detectors.export, detectors.propose):
    app.command(cls=ModelCommand)(command)
app.command(cls=ModelCommand)(reproduction.reproduce)
app.command("eval", cls=Command)(scoring.evaluate)
for reader in (scoring.compare, scoring.recall, datasets.stats, datasets.convert):
    app.command(cls=Command)(reader)
app.add_typer(light.app, name="light")
app.command()(curation.curate)
app.add_typer(curation.annotate, name="annotate")
app.add_typer(curation.leaderboard, name="leaderboard")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    atexit.register(gc.freeze)  # or Python looks for garbage first, a tenth of `eval`'s time
    terminal.run(app, "widerperson", arguments)
