"""The command that reproduces the paper's tables."""

import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rawlight.options import SensorFile
from rawlight.terminal import print_json
from widerperson.cli.detectors import CfgOptions
from widerperson.cli.light import IsoTable
from widerperson.cli.options import AsJson
from widerperson.cli.output import print_tables
from widerperson.errors import InputError
from widerperson.evaluation.result import VERSIONS
from widerperson.report import Cell, Table

if TYPE_CHECKING:
    from widerperson.experiments import Reproduction

log = logging.getLogger(__name__)


def reproduce(
    names: Annotated[
        list[str],
        Argument(help="table5 to table8, quantity, riders, light-table1 to light-table6."),
    ],
    data_roots: Annotated[
        list[str] | None,
        Option(
            "--data-root",
            metavar="DATASET=DIR ...",
            help="For widerperson, citypersons, caltech and aodraw. Default: in data/.",
        ),
    ] = None,
    work_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Default: work_dirs/reproduce.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the jobs and what is missing, and do none.")
    ] = False,
    seeds: Annotated[int, Option(help="How many times to train each model.")] = 1,
    shorten: Annotated[
        float, Option(metavar="FRACTION", help="Run this much of each schedule, such as 0.01.")
    ] = 1,
    base: Annotated[
        str | None, Option(metavar="CONFIG", help="Put the plan's switches on this detector.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="For the light tables: the detector to study.")
    ] = None,
    sensor: SensorFile = None,
    iso_table: IsoTable = None,
    cfg_options: CfgOptions = None,
    as_json: AsJson = False,
) -> None:
    """Train and test what a table of the paper needs, and print it beside the paper's figures."""
    from widerperson.experiments import Reproduction
    from widerperson.experiments.configs import parse_options

    with redirect_stdout(sys.stderr):
        reproduction = Reproduction(
            names,
            data_roots=_by_dataset(data_roots or []),
            work_dir=work_dir,
            seeds=seeds,
            shorten=shorten,
            base=base,
            checkpoint=checkpoint,
            sensor=sensor,
            iso_table=iso_table,
            options=parse_options(cfg_options or []),
        )
        outcomes = {} if dry_run else reproduction.run()
    if not reproduction.is_main:
        return
    if dry_run:
        _print_jobs(reproduction, as_json)
    elif as_json:
        print_json(VERSIONS | {"plans": {name: each.to_dict() for name, each in outcomes.items()}})
    else:
        print_tables(*(outcome.table() for outcome in outcomes.values()))
    for name in outcomes:
        page = reproduction.work_dir / name
        log.info(
            "The table is %s.html, and as Markdown, CSV, LaTeX and a plot in %s_files.", page, page
        )


def _by_dataset(data_roots: list[str]) -> dict[str, str]:
    folders = {}
    for text in data_roots:
        name, _, folder = text.partition("=")
        if not folder:
            raise InputError(f"--data-root {text}: name the dataset too, as in widerperson={text}.")
        if name.lower() in folders:
            raise InputError(f"--data-root gives {name} twice. Give one folder for each dataset.")
        folders[name.lower()] = folder
    return folders


def _print_jobs(reproduction: "Reproduction", as_json: bool) -> None:
    jobs = reproduction.jobs
    columns = ["number", "job", "iterations", "needs", "state"]
    rows: list[list[Cell]] = [
        [
            1 + at,
            job.name,
            job.config.train_cfg.max_iters if job.is_training else None,
            1 + jobs.index(job.needs) if job.needs else None,
            job.state,
        ]
        for at, job in enumerate(jobs)
    ]
    lacks = any(name == "aodraw" for name, _ in reproduction.missing)
    for study in reproduction.light.studies:
        rows.append([1 + len(rows), study, None, None, "lacks data" if lacks else "ready"])
    missing = [f"{name} {split}: {why}" for (name, split), why in reproduction.missing.items()]
    if as_json:
        listed = [dict(zip(columns, row, strict=True)) for row in rows]
        print_json(VERSIONS | {"jobs": listed, "missing": missing})
    else:
        print_tables(Table("jobs", f"Jobs for {', '.join(reproduction.names)}", columns, rows))
        print(*(f"Missing {line}" for line in missing), sep="\n")
