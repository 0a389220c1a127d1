"""Turning plans into jobs, and doing each job once."""

import copy
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import is_distributed, is_main_process

from widerperson.data import read_annotations
from widerperson.data.formats.registry import format_named
from widerperson.errors import InputError
from widerperson.evaluation.protocols import protocol_named
from widerperson.experiments.benchmarks import BENCHMARKS, own_benchmark, switch_benchmark
from widerperson.experiments.configs import load_config
from widerperson.experiments.reproduction import fingerprints, variants
from widerperson.experiments.reproduction.light import LIGHT_PLANS, LightReproduction
from widerperson.experiments.reproduction.light_outcomes import LightOutcome
from widerperson.experiments.reproduction.outcomes import Outcome
from widerperson.experiments.reproduction.planned_run import PlannedRun
from widerperson.experiments.reproduction.plans import BASELINE, FPS, PLANS, Row, Training
from widerperson.files import StrPath
from widerperson.outputs import BusyError, Outputs
from widerperson.plugin.datasets.split import annotation_source
from widerperson.plugin.runner.config import pedestrian_datasets
from widerperson.plugin.runner.processes import from_main, join
from widerperson.report.page import check_destination

log = logging.getLogger(__name__)

AnyOutcome = Outcome | LightOutcome
DEFAULT_WORK_DIR = Path("work_dirs", "reproduce")
MAX_SEEDS = 100
_POLL_SECONDS = 5
_SET_FOR_EACH_RUN = ("data_root", "work_dir", "load_from", "resume", "randomness.seed")
_NO_VALIDATION = dict.fromkeys(("val_dataloader", "val_cfg", "val_evaluator"))  # tests do that


@dataclass(frozen=True)
class Data:
    """A split that is present."""

    fingerprint: str
    images: int
    format: str


class Reproduction:
    """The jobs of some of PLANS and LIGHT_PLANS. Making one reads the data and changes nothing.

    Args:
        data_roots: each benchmark's folder, by its name. The default is such as `data/Caltech`.
        seeds: how many times to train each model, with the seeds 0, 1, ...
        shorten: the fraction of each schedule to run.
        base: a config to stand in for the baseline, with each run's switches applied to it.
        options: changes to every config.
        checkpoint, sensor, iso_table: what the low-light paper's tables study, and with what.
    """

    def __init__(
        self,
        names: Sequence[str],
        *,
        data_roots: Mapping[str, StrPath] | None = None,
        work_dir: StrPath | None = None,
        seeds: int = 1,
        shorten: float = 1,
        base: StrPath | None = None,
        options: Mapping[str, Any] | None = None,
        checkpoint: StrPath | None = None,
        sensor: StrPath | None = None,
        iso_table: StrPath | None = None,
    ) -> None:
        self.names = list(dict.fromkeys([names] if isinstance(names, str) else names))
        self.work_dir = Path(work_dir or DEFAULT_WORK_DIR).expanduser()
        self.missing: dict[tuple[str, str], str] = {}  # why, by benchmark and split
        self._roots, self._options = dict(data_roots or {}), dict(options or {})
        self._shorten, self._base = shorten, base
        self._check(seeds)
        lights = [name for name in self.names if name in LIGHT_PLANS]
        root = self._roots.get("aodraw", Path("data", "AODRaw"))
        self.light = LightReproduction(
            lights, root, checkpoint, sensor, iso_table, shorten, dict(self._options)
        )
        if not lights and (checkpoint or sensor or iso_table):
            raise InputError("--checkpoint, --sensor and --iso-table are for the light tables.")
        self.missing |= {("aodraw", what): why for what, why in self.light.missing().items()}
        join(launch := Config(dict(launcher=self._options.get("launcher"))))
        self._options["launcher"] = launch.launcher
        if lights and is_distributed():
            raise InputError("The light tables run in one process. Start them with no launcher.")
        self.is_main: bool = is_main_process()
        self._data: dict[tuple[str, str], Data | None] = {}
        self._jobs: dict[tuple[Training, int, str | None], PlannedRun] = {}
        self._tests = {
            name: [[self._test(row, seed) for seed in range(seeds)] for row in PLANS[name].rows]
            for name in self.names
            if name in PLANS
        }
        for name in self._tests if base or options else ():
            self._check_rows_differ(name)

    @property
    def jobs(self) -> list[PlannedRun]:
        """Each after the one that it needs."""
        return list(self._jobs.values())

    def run(self) -> dict[str, AnyOutcome]:
        """Do what is not yet done, and write each plan's table as soon as it is complete.

        Several commands can share a work dir: each takes the jobs that no other is doing.
        """
        if self.missing:
            (name, _), cause = next(iter(self.missing.items()))
            if name in BENCHMARKS:
                cause += f" Give {BENCHMARKS[name].title} with --data-root {name}=DIR."
            raise InputError(cause)
        for table in (self.work_dir / name for name in self.names):  # before days of training
            Outputs(self.work_dir, "reproduce").check([table.with_suffix(".json")])
            check_destination(table.with_suffix(".html"))
        outcomes: dict[str, AnyOutcome] = {**self.light.run(self.work_dir)}
        waiting = False
        while True:
            outcomes |= from_main(partial(self._publish, set(self.names) - set(outcomes)))
            if len(outcomes) == len(self.names):
                return {name: outcomes[name] for name in self.names}
            if any(map(self._attempt, self.jobs)):
                waiting = False
                continue
            if not waiting:
                log.info("Waiting for the jobs that another command is doing in %s.", self.work_dir)
            waiting = True
            time.sleep(_POLL_SECONDS)

    def _attempt(self, job: PlannedRun) -> bool:
        def take() -> bool:
            if job.state == "done" or (job.needs and job.needs.state != "done"):
                return False
            try:
                held.enter_context(Outputs(job.output.parent, "reproduce").locked())
            except BusyError:
                return False
            return job.state != "done"  # another command may have finished it just now

        with ExitStack() as held:
            if taken := from_main(take):
                done = sum(each.state == "done" for each in self.jobs)
                log.info("Job %d of %d: %s.", done + 1, len(self.jobs), job.name)
                job.run()
            return taken

    def _publish(self, names: set[str]) -> dict[str, Outcome]:
        outcomes = {}
        for name in names:
            if all(job.state == "done" for row in self._tests[name] for job in row):
                scores = [[job.score() for job in row] for row in self._tests[name]]
                outcomes[name] = Outcome(name, self._caveats(name), scores)
                outcomes[name].save(self.work_dir)
        return outcomes

    def _check(self, seeds: int) -> None:
        for name in self.names or [""]:
            if name not in (known := [*PLANS, *LIGHT_PLANS]):
                raise InputError(f"No plan is named {name!r}. There are {', '.join(known)}.")
            if self._base and not (name in PLANS and PLANS[name].takes_base):
                able = ", ".join(key for key, plan in PLANS.items() if plan.takes_base)
                raise InputError(f"{name} is about its own configs. --base is for {able}.")
        if name := min(self._roots.keys() - (datasets := [*BENCHMARKS, "aodraw"]), default=""):
            raise InputError(f"No dataset is named {name!r}. There are {', '.join(datasets)}.")
        if seeds != 1 and not PLANS.keys() & self.names:
            raise InputError("--seeds is for trainings, and the light tables have none.")
        if key := min(self._options.keys() & _SET_FOR_EACH_RUN, default=None):
            raise InputError(f"--cfg-options cannot give {key}, which each run has its own of.")
        if not 0 < self._shorten <= 1:
            raise InputError("--shorten is the fraction of each schedule to run, such as 0.01.")
        if not 1 <= seeds <= MAX_SEEDS:
            raise InputError(f"--seeds is how many to run, from 1 to {MAX_SEEDS}.")

    def _check_rows_differ(self, name: str) -> None:
        for first, second in combinations(PLANS[name].rows, 2):
            configs = (self._training(row.training, 0).config.to_dict() for row in (first, second))
            if first.training != second.training and not variants.differences(*configs):
                raise InputError(
                    f"{name}: with this --base or these --cfg-options, {first.label!r} and "
                    f"{second.label!r} are the same run. Leave the setting that tells them apart."
                )

    def _training(self, training: Training, seed: int) -> PlannedRun:
        if (key := (training, seed, None)) in self._jobs:
            return self._jobs[key]
        parent = self._training(training.starts_from, seed) if training.starts_from else None
        config = self._config(training, seed)
        if parent:
            config.load_from = None  # the job sets it; the fingerprint has the parent's instead
        benchmark, folder = own_benchmark(config), None
        data = self._split(config, benchmark, "train_dataloader")
        if data and (not parent or parent.folder):
            start = parent.output.parent.name if parent else None
            fingerprint = fingerprints.of_training(config, data.fingerprint, start)
            folder = (
                self.work_dir / "runs" / f"{Path(training.config).name}_seed{seed}_{fingerprint}"
            )
        name = f"train {training.config}, seed {seed}"
        return self._jobs.setdefault(key, PlannedRun(name, config, benchmark, True, parent, folder))

    def _test(self, row: Row, seed: int) -> PlannedRun:
        if (key := (row.training, seed, row.tested_on)) in self._jobs:
            return self._jobs[key]
        trained = self._training(row.training, seed)
        config, folder = copy.deepcopy(trained.config), None
        switch_benchmark(config, BENCHMARKS[row.tested_on], self._options.get("input_size"))
        config = load_config(config, data_root=self._root(row.tested_on))
        if (data := self._split(config, row.tested_on, "test_dataloader")) and trained.folder:
            _check_measures(row, config, data)
            fingerprint = fingerprints.of_test(config, data.fingerprint)
            folder = trained.folder / f"on_{row.tested_on}_{fingerprint}"
        name = f"test {row.training.config}, seed {seed}, on {row.tested_on}"
        return self._jobs.setdefault(
            key, PlannedRun(name, config, row.tested_on, False, trained, folder)
        )

    def _config(self, training: Training, seed: int) -> Config:
        config = load_config(training.config)
        if self._base:
            switches = variants.differences(
                config.to_dict(), load_config(BASELINE.config).to_dict()
            )
            config = variants.switched(load_config(self._base), switches)
        if (benchmark := own_benchmark(config)) not in BENCHMARKS:
            raise InputError(
                f"{config.filename}: is for {benchmark}, and the paper's tables are on "
                f"{', '.join(BENCHMARKS)}. Give a --base for one of those."
            )
        options = self._options | _NO_VALIDATION | {"randomness.seed": seed}
        if training.starts_from:  # it has no use for a file of ImageNet weights
            options = {k: v for k, v in options.items() if not k.startswith("model.init_cfg")}
        config = load_config(config, options, data_root=self._root(own_benchmark(config)))
        if self._shorten < 1:
            variants.shorten(config, self._shorten)
        return config

    def _root(self, benchmark: str) -> str:
        return str(self._roots.get(benchmark, Path("data", BENCHMARKS[benchmark].title)))

    def _split(self, config: Config, benchmark: str, loader: str) -> Data | None:
        if len(datasets := pedestrian_datasets(config, loader)) != 1:
            raise InputError(f"{config.filename}: {loader} must have one PedestrianDataset.")
        if (key := (benchmark, datasets[0]["split"])) not in self._data:
            source = annotation_source(self._root(benchmark), key[1], config.get("person_category"))
            try:
                self._data[key] = from_main(lambda: _examine(source))
            except InputError as error:
                self._data[key], self.missing[key] = None, str(error)
        return self._data[key]

    def _caveats(self, name: str) -> list[str]:
        """Every way in which these runs are not the paper's."""
        caveats = [f"Schedules are cut to {100 * self._shorten:g}%."] if self._shorten < 1 else []
        caveats += [f"The detector is {self._base}."] if self._base else []
        if changed := [f"{k}={v}" for k, v in self._options.items() if fingerprints.has_effect(k)]:
            caveats.append(f"Changed: {', '.join(changed)}.")
        used = {"widerperson", *(row.tested_on for row in PLANS[name].rows)}
        for (benchmark, split), data in self._data.items():
            title, expected = BENCHMARKS[benchmark].title, BENCHMARKS[benchmark].images.get(split)
            if data and benchmark in used and data.images != expected:
                caveats.append(f"The {data.images:,} {split} images are not {title}'s own set.")
            if data and benchmark in used and data.format == "caltech":
                caveats.append(f"Caltech {split} has the original annotations, not the new ones.")
        return caveats


def _check_measures(row: Row, config: Config, data: Data) -> None:
    named = (
        config.test_evaluator.get("protocol") if isinstance(config.test_evaluator, dict) else None
    )
    rules = protocol_named(named or format_named(data.format).protocol)
    if measure := min(row.paper.keys() - {FPS, *(s.name for s in rules.subsets)}, default=None):
        raise InputError(
            f"The data for {row.tested_on} is scored by the {rules.name} protocol, which has no "
            f"{measure}. Give it in its own layout, or give --cfg-options "
            f"test_evaluator.protocol={row.tested_on}."
        )


def _examine(source: Mapping[str, Any]) -> Data:
    truth = read_annotations(**source)
    if not truth.labelled:
        raise InputError(f"{truth.source}: this split has no annotations.")
    return Data(fingerprints.of_data(truth), len(truth.images), truth.format)
