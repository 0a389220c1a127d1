"""Doing each job of some plans once, perhaps beside other commands that share the work."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import is_main_process
from msgspec.structs import replace

from widerperson.errors import InputError, some_of
from widerperson.experiments.benchmarks import BENCHMARKS
from widerperson.experiments.plans import fingerprints
from widerperson.experiments.plans.datasets import Datasets
from widerperson.experiments.plans.figures import figures_of
from widerperson.experiments.plans.jobs import Job, Training
from widerperson.experiments.plans.outcome import Outcome
from widerperson.experiments.plans.plan import MAX_SEEDS, Plan, blamed_on_line
from widerperson.experiments.plans.plan_file import read_plan
from widerperson.experiments.plans.planning import OF_EVERY_DATASET, Planned, Planner
from widerperson.experiments.runs import try_a_step
from widerperson.files import StrPath
from widerperson.outputs import BusyError, Outputs
from widerperson.plugin.datasets.split import reading_once
from widerperson.plugin.runner.processes import from_main, join
from widerperson.report.page import check_destination

log = logging.getLogger(__name__)

_POLL_SECONDS = 5


def benchmark(plan: Plan | StrPath, **settings: Any) -> Outcome:
    """Run a plan, as in `benchmark("plan.yaml").table().to_markdown()`. See `Experiments`."""
    [outcome] = Experiments([plan], **settings).run().values()
    return outcome


class Experiments:
    """The jobs of some plans. Making this reads the data and changes nothing.

    Args:
        plans: files, or the names of shipped ones.
        data_roots: a folder for any dataset of the plans, by the name that they give it.
        seeds: how many times to train each config, with the seeds 0, 1, ...
        shorten: the fraction of each schedule to run.
        base: a config to stand in for the plan's `config`, with each row's switches applied to it.
        hold_out, by: in place of the plan's.
        options: changes to every config.
    """

    COMMAND = "benchmark"
    KNOWN_DATASETS: Sequence[str] = ()  # which can be given a folder though no plan uses them
    studies: Sequence[str] = ()  # of light, which are no jobs

    def __init__(
        self,
        plans: Sequence[Plan | StrPath],
        *,
        data_roots: Mapping[str, StrPath] | None = None,
        work_dir: StrPath | None = None,
        seeds: int | None = None,
        shorten: float = 1,
        base: StrPath | None = None,
        hold_out: float | None = None,
        by: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.work_dir = Path(work_dir or Path("work_dirs", self.COMMAND)).expanduser()
        self._options, self._shorten = dict(options or {}), shorten
        launcher = self._options.pop("launcher", None)
        if not 0 < shorten <= 1:
            raise InputError("--shorten is the fraction of each schedule to run, such as 0.01.")
        if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
            raise InputError(f"--seeds is how many to run, from 1 to {MAX_SEEDS}.")
        given = dict(seeds=seeds, base=base and str(base), hold_out=hold_out)
        read = (plan if isinstance(plan, Plan) else read_plan(plan) for plan in plans)
        own = [replace(plan, **{k: v for k, v in given.items() if v is not None}) for plan in read]
        of_data = {key: self._options.get(key) for key in OF_EVERY_DATASET} | dict(by=by)
        own = [plan.with_all_datasets(**{k: v for k, v in of_data.items() if v}) for plan in own]
        self._check(own, data_roots or {})
        join(launch := Config(dict(launcher=launcher)))
        self.is_main: bool = is_main_process()
        shared = self._options | dict(launcher=launch.launcher)
        planner = Planner(self.work_dir, Datasets(data_roots or {}), shared, shorten)
        with reading_once():
            self._planned = {plan.name: planner.add(plan) for plan in own}
        self.names, self.missing = list(self._planned), planner.datasets.missing
        self.jobs = list(planner.jobs.values())  # each after the one that it needs

    def run(self) -> dict[str, Any]:
        """Do what is not yet done, and write each plan's table as soon as it is complete.

        Several commands can share a work dir: each takes the jobs that no other is doing.
        """
        self.check_can_run()
        self.try_trainings()
        if done := sum(job.state == "done" for job in self.jobs):
            log.info("%d of the %d jobs were done earlier, and are reused.", done, len(self.jobs))
        outcomes: dict[str, Outcome] = {}
        waiting = False
        while True:
            outcomes |= from_main(partial(self._publish, set(self._planned) - set(outcomes)))
            if len(outcomes) == len(self._planned):
                return {name: outcomes[name] for name in self._planned}
            if any(map(self._attempt, self.jobs)):
                waiting = False
                continue
            if not waiting:
                log.info("Waiting for the jobs that another command is doing in %s.", self.work_dir)
            waiting = True
            time.sleep(_POLL_SECONDS)

    def check_can_run(self) -> None:
        if self.missing:
            raise InputError(next(iter(self.missing.values())))
        for name in self.names:
            Outputs(self.work_dir, self.COMMAND).check([self.work_dir / f"{name}.json"])
            check_destination(self.work_dir / f"{name}.html")

    def try_trainings(self) -> None:
        """Take a step of each row that has not begun, so that no fault is found days later."""
        rows = (row for each in self._planned.values() for row in each.trainings.values())
        new = from_main(partial(_not_begun, list(rows), self.jobs))
        for job in (self.jobs[at] for at in new):
            assert isinstance(job, Training)
            log.info("Trying one step of %s.", job.name.removeprefix("train ").rpartition(",")[0])
            with blamed_on_line(job.place), _silence():
                try_a_step(job.config)

    def _check(self, plans: Sequence[Plan], roots: Mapping[str, StrPath]) -> None:
        if len({plan.name for plan in plans}) < len(plans):
            raise InputError("Two plans have one name, and so would their tables.")
        for plan in plans:
            if plan.base and not plan.config:
                raise InputError(
                    f"{plan.name} is about its own configs. --base is for a plan with a `config`."
                )
        known = {data.data_root.lower() for plan in plans for data in plan.datasets}
        if unknown := {
            name for name in roots if name.lower() not in {*known, *self.KNOWN_DATASETS}
        }:
            raise InputError(
                f"No dataset is named {some_of(unknown)}. There are {some_of(sorted(known), 9)}."
            )

    def _attempt(self, job: Job) -> bool:
        def take() -> bool:
            if job.state == "done" or (job.needs and job.needs.state != "done"):
                return False
            try:
                held.enter_context(Outputs(job.output.parent, "plan").locked())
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
            planned = self._planned[name]
            tests = (each for row in planned.tests.values() for each in row.values())
            if all(job.state == "done" for seeds in tests for job in seeds):
                with _silence():  # each test has said what there is to say
                    outcome = Outcome(figures_of(planned, self._caveats(planned)))
                outcomes[name] = outcome
                outcome.save(self.work_dir, self.COMMAND)
        return outcomes

    def _caveats(self, planned: Planned) -> list[str]:
        """Every way in which these runs are not what the plan says, or not the paper's."""
        plan = planned.plan
        caveats = [f"Schedules are cut to {100 * self._shorten:g}%."] if self._shorten < 1 else []
        caveats += [f"The detector is {plan.base}."] if plan.base else []
        if changed := [f"{k}={v}" for k, v in self._options.items() if fingerprints.has_effect(k)]:
            caveats.append(f"Changed: {', '.join(changed)}.")
        for title in (title for title, data in plan.test.items() if data.split == "train"):
            caveats.append(f"{title} is a training split, which models may have seen.")
        used = [each for row in planned.trained_on.values() for each in row]
        used += [(column.data, column.truth) for column in planned.columns.values() if column]
        for data, truth in used if plan.is_a_papers else ():
            known, count = BENCHMARKS.get(data.data_root), len(truth.images)
            if known and count != known.images.get(truth.split):
                caveats.append(
                    f"The {count:,} {truth.split} images are not {known.title}'s own set."
                )
            if truth.format == "caltech":
                caveats.append(
                    f"Caltech {truth.split} has the original annotations, not the new ones."
                )
        return list(dict.fromkeys(caveats))


def _not_begun(rows: list[list[Training]], jobs: list[Job]) -> list[int]:
    """The position among `jobs` of the first seed of each such row."""
    return sorted({jobs.index(row[0]) for row in rows if {job.state for job in row} == {"to do"}})


@contextmanager
def _silence() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(level)
