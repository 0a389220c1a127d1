"""Run ours and the peers in turn, and print the ratios. docs/performance.md explains each row."""

import os
import platform
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import darkening, detectors, duplicates, scoring
from benchmarks.measuring import Row, Settings
from widerperson.cli.output import print_tables
from widerperson.files import write_json
from widerperson.report import Cell, Table

BENCHMARKS = {
    each.__name__.replace("_", "-"): each
    for each in (
        darkening.darkening,
        scoring.scoring,
        scoring.scaling,
        duplicates.grouping,
        detectors.cpu_training,
        detectors.cpu_testing,
        detectors.cpu_sweep,
        detectors.gpu_training,
        detectors.gpu_memory,
        detectors.gpu_testing,
        detectors.gpu_sweep,
    )
}


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"{', '.join(BENCHMARKS)}; or gpu. Default: all.")
    ] = None,
    data: Annotated[Path, typer.Option(help="WiderPerson's folder.")] = Path("data/WiderPerson"),
    photos: Annotated[
        Path | None, typer.Option(help="For cpu-testing and cpu-sweep: a COCO folder.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="For those: one of custom/frcnn_r18_small.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each; the median counts.")] = 3,
    tiny: Annotated[
        bool, typer.Option("--tiny", help="Shrink everything, even on a CPU, to see that it runs.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Also write the rows as JSON.")] = None,
) -> None:
    chosen = [key for key in BENCHMARKS if not names or {key, key.split("-")[0]} & set(names)]
    for name in set(names or ()) - {*BENCHMARKS, "gpu", "cpu"}:
        sys.exit(f"No benchmark is named {name!r}. There are {', '.join(BENCHMARKS)}.")
    if set(chosen) - {"darkening", "grouping", "gpu-sweep"} and not data.is_dir():
        sys.exit(f"{data}: no such folder. Give WiderPerson's with --data.")
    machine = dict(cpu=platform.machine(), cores=os.cpu_count(), **detectors.machine())
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            print(f"Running {name}.", file=sys.stderr)
            tested = (each and each.resolve() for each in (photos, checkpoint))
            rows += BENCHMARKS[name](
                Settings(data.resolve(), Path(scratch), repeats, tiny, *tested)
            )
            if out:  # after each, as a GPU's time can run out
                listed = [asdict(row) | dict(ratio=row.ratio, verdict=row.verdict) for row in rows]
                write_json(out, dict(machine=machine, tiny=tiny, rows=listed), indent=2)
    print_tables(_table(rows, ", ".join(f"{key}: {value}" for key, value in machine.items()), tiny))


def _table(rows: list[Row], title: str, tiny: bool) -> Table:
    cells: list[list[Cell]] = [
        [
            *(row.work, row.against, row.ours, row.theirs, row.unit),
            row.ratio and f"{row.ratio:.2f}x {'its cost' if row.is_ceiling else 'better'}",
            f"{'at most' if row.is_ceiling else 'at least'} {row.target:g}x",
            row.verdict,
        ]
        for row in rows
    ]
    columns = ["work", "against", "ours", "theirs", "unit", "ratio", "target", "verdict"]
    caveat = "Shrunk to nothing: these figures mean nothing." * tiny
    return Table("speed", title, columns, cells, decimals=dict(ours=3, theirs=3), caveat=caveat)


if __name__ == "__main__":
    typer.run(main)
