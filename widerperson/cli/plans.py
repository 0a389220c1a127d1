"""The commands that run plans: your own, and the papers' tables."""

import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rawlight.options import SensorFile
from rawlight.terminal import print_json
from widerperson.cli.detectors import CfgOptions, InputSize, PrecisionOption, as_options
from widerperson.cli.light import IsoTable
from widerperson.cli.options import AsJson, By, Imports, Names, PersonCategory, ProtocolName, Split
from widerperson.cli.output import print_tables
from widerperson.data.names import numbered
from widerperson.data.splits import dataset_name
from widerperson.errors import InputError
from widerperson.evaluation.result import VERSIONS
from widerperson.report import Cell, Table
from widerperson.shipped import plan_names

if TYPE_CHECKING:
    from widerperson.experiments import Experiments

log = logging.getLogger(__name__)

DryRun = Annotated[
    bool, Option("--dry-run", help="List the jobs and what is missing, and do none.")
]
Seeds = Annotated[
    int | None, Option(help="How many times to train each config. Default: the plan's, or 1.")
]
Shorten = Annotated[
    float, Option(metavar="FRACTION", help="Run this much of each schedule, such as 0.01.")
]
Base = Annotated[
    str | None, Option(metavar="CONFIG", help="Put the plan's switches on this detector.")
]


def benchmark(
    names: Annotated[
        list[str],
        Argument(
            metavar="PLAN | CONFIG... MODEL...",
            help="A plan's YAML file; or configs to train, and models to test as they are.",
        ),
    ],
    data_roots: Annotated[
        list[str] | None,
        Option(
            "--data-root",
            metavar="[NAME=]DIR ...",
            help="A dataset to test on. With a plan, the folder of its dataset NAME. Repeatable.",
        ),
    ] = None,
    train: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Repeatable. Default: each --data-root that has a train split."),
    ] = None,
    labels: Names = None,
    seeds: Seeds = None,
    split: Split = None,
    protocol: ProtocolName = None,
    by: By = None,
    hold_out: Annotated[
        float | None,
        Option(metavar="SHARE", help="Of a dataset with no val split, test on this share."),
    ] = None,
    work_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Default: work_dirs/benchmark.")
    ] = None,
    dry_run: DryRun = False,
    shorten: Shorten = 1,
    base: Base = None,
    input_size: InputSize = None,
    precision: PrecisionOption = None,
    person_category: PersonCategory = None,
    cfg_options: CfgOptions = None,
    imports: Imports = None,
    as_json: AsJson = False,
) -> None:
    """Train and test several detectors on several datasets, and print the table."""
    from widerperson.experiments import Experiments
    from widerperson.experiments.plans.plan import Data, plan_of

    plans: list[Any] = [n for n in names if n.endswith((".yaml", ".yml")) or n in plan_names()]
    if plans and (plans != names or train or labels or split or protocol or person_category):
        raise InputError("A plan names its own rows and datasets. Give it no others.")
    roots = _by_name(data_roots or [], must_be_named=bool(plans))
    if not plans:
        scoring: dict[str, Any] = dict(split=split, protocol=protocol)
        test = {k: Data(v, person_category=person_category, **scoring) for k, v in roots.items()}
        trained = [Data(root, person_category=person_category) for root in train or ()]
        plans, roots = [plan_of(names, test, trained, labels or (), hold_out)], {}
    with redirect_stdout(sys.stderr):
        experiments = Experiments(
            plans,
            data_roots=roots,
            work_dir=work_dir,
            seeds=seeds,
            shorten=shorten,
            base=base,
            hold_out=hold_out,
            by=by,
            options=as_options(cfg_options, precision, input_size=input_size),
        )
        if dry_run:
            experiments.try_trainings()
    _run(experiments, dry_run, as_json)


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
    dry_run: DryRun = False,
    seeds: Seeds = None,
    shorten: Shorten = 1,
    base: Base = None,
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

    roots = _by_name(data_roots or [], must_be_named=True)
    with redirect_stdout(sys.stderr):
        reproduction = Reproduction(
            names,
            data_roots={name.lower(): root for name, root in roots.items()},
            work_dir=work_dir,
            seeds=seeds,
            shorten=shorten,
            base=base,
            checkpoint=checkpoint,
            sensor=sensor,
            iso_table=iso_table,
            options=as_options(cfg_options),
        )
    _run(reproduction, dry_run, as_json)


def _by_name(data_roots: list[str], must_be_named: bool) -> dict[str, str]:
    folders: dict[str, str] = {}
    for text in data_roots:
        name, _, folder = text.partition("=")
        if not folder or Path(text).exists():
            if must_be_named:
                raise InputError(
                    f"--data-root {text}: name the dataset too, as in widerperson={text}."
                )
            name, folder = numbered([*folders, dataset_name(text)])[-1], text
        elif name.lower() in map(str.lower, folders):
            raise InputError(f"--data-root gives {name} twice. Give one folder for each dataset.")
        folders[name] = folder
    return folders


def _run(experiments: "Experiments", dry_run: bool, as_json: bool) -> None:
    with redirect_stdout(sys.stderr):
        outcomes = {} if dry_run else experiments.run()
    if not experiments.is_main:
        return
    if dry_run:
        _print_jobs(experiments, as_json)
    elif as_json:
        print_json(VERSIONS | {"plans": {name: each.to_dict() for name, each in outcomes.items()}})
    else:
        print_tables(*(table for outcome in outcomes.values() for table in outcome.tables()))
    for page in (experiments.work_dir / name for name in outcomes):
        log.info(f"The page is {page}.html. {page}_files has its tables and plots as files.")


def _print_jobs(experiments: "Experiments", as_json: bool) -> None:
    jobs = experiments.jobs
    columns = ["number", "job", "iterations", "needs", "state"]
    rows: list[list[Cell]] = [
        [at, job.name, job.iterations, 1 + jobs.index(job.needs) if job.needs else None, job.state]
        for at, job in enumerate(jobs, start=1)
    ]
    lacks = any(name == "aodraw" for name, _ in experiments.missing)
    for study in experiments.studies:
        rows.append([1 + len(rows), study, None, None, "lacks data" if lacks else "ready"])
    missing = [f"{name} {split}: {why}" for (name, split), why in experiments.missing.items()]
    if as_json:
        listed = [dict(zip(columns, row, strict=True)) for row in rows]
        print_json(VERSIONS | {"jobs": listed, "missing": missing})
    else:
        print_tables(Table("jobs", f"Jobs for {', '.join(experiments.names)}", columns, rows))
        print(*(f"Missing {line}" for line in missing), sep="\n")
