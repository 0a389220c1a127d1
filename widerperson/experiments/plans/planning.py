"""Turning plans into jobs. Rows and plans that need the same job share it."""

import copy
import re
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope

from widerperson.data import Annotations
from widerperson.errors import InputError
from widerperson.experiments.benchmarks import BENCHMARKS, benchmark_in, switch_benchmark
from widerperson.experiments.configs import load_config
from widerperson.experiments.detector import Detector
from widerperson.experiments.models import is_checkpoint, short_name
from widerperson.experiments.plans import code, fingerprints, variants
from widerperson.experiments.plans.datasets import Column, Datasets, beside, require_subsets
from widerperson.experiments.plans.jobs import Job, Test, Training
from widerperson.experiments.plans.plan import FPS, Data, Plan, Row, blamed_on_line
from widerperson.plugin.runner.checkpoints import Checkpoint, describe, trained_on
from widerperson.plugin.runner.config import SHARED_WITH_DATASETS, blamed_on, pedestrian_datasets
from widerperson.plugin.runner.joining import complete_datasets
from widerperson.plugin.upstream.registries import nested_dicts

J = TypeVar("J", bound=Job)

OF_EVERY_DATASET = ("images", "person_category")  # if the command's options give them
_SET_FOR_EACH_RUN = (*SHARED_WITH_DATASETS, "work_dir", "resume", "randomness.seed")
_NO_VALIDATION = dict.fromkeys(("val_dataloader", "val_cfg", "val_evaluator"))  # tests do that
_FOR_MODELS_TOO = ("input_size", "precision", "levels", "launcher")  # of the shared options
_PROTOCOL = "test_evaluator.protocol"


@dataclass
class Planned:
    """A plan's jobs."""

    plan: Plan
    columns: dict[str, Column | None]  # by title; None where the data is missing
    tests: dict[str, dict[str, list[Test]]] = field(default_factory=dict)  # by row, title and seed
    trainings: dict[str, list[Training]] = field(default_factory=dict)  # by row and seed
    options: dict[str, dict[str, Any]] = field(default_factory=dict)  # by row
    trained_on: dict[str, list[tuple[Data, Annotations]]] = field(default_factory=dict)  # by row


@dataclass
class Planner:
    work_dir: Path
    datasets: Datasets
    options: Mapping[str, Any]  # for every config, over those of the plan and of the row
    shorten: float
    jobs: dict[str, Job] = field(default_factory=dict)  # each after the one that it needs

    def add(self, plan: Plan) -> Planned:
        protocol = {**plan.options, **self.options}.get(_PROTOCOL)
        columns = {title: self.datasets.column(plan, title, protocol) for title in plan.test}
        planned, loaded, configs = Planned(plan, columns), set(sys.modules), {}
        for row in (row for row in plan.rows if not row.model):
            with blamed_on_line(row.place):
                configs[row.label] = self._config(plan, row)
        imported = {m for c, *_ in configs.values() for m in fingerprints.imports_of(c)} - loaded
        for row in plan.rows:
            with blamed_on_line(row.place):
                for column in filter(None, map(columns.get, row.test or columns)):
                    require_subsets([s for s in row.paper if s != FPS], column.rules, column.title)
                planned.options[row.label] = dict(ChainMap(*self._options(plan, row)[::-1]))
                if row.model:
                    tests = self._model_row(planned, row)
                else:
                    _require_own_parts(configs[row.label][0], imported)
                    tests = self._config_row(planned, row, *configs[row.label])
                if twin := next((k for k, other in planned.tests.items() if other == tests), None):
                    raise InputError(
                        f"{twin!r} and {row.label!r} are the same run. Does --base or "
                        "--cfg-options undo the setting that tells them apart?"
                    )
                planned.tests[row.label] = tests
        return planned

    def _options(self, plan: Plan, row: Row) -> list[dict[str, Any]]:
        """The plan's, the row's and the command's, to be applied in turn."""
        if _PROTOCOL in row.options:
            raise InputError("All rows are scored alike, so `protocol` goes with the dataset.")
        is_among_configs = row.model and not all(each.model for each in plan.rows)
        layers = []
        for given in (plan.options, row.options, self.options):
            allowed = OF_EVERY_DATASET if given is self.options else ()
            if key := min((given.keys() & _SET_FOR_EACH_RUN) - set(allowed), default=None):
                raise InputError(f"The options cannot give {key}, which each run has its own of.")
            keys = [key for key in given if key != _PROTOCOL]
            if is_among_configs and given is not row.options:
                keys = [key for key in keys if key in _FOR_MODELS_TOO]
            if row.starts_from:  # it has no use for a file of ImageNet weights
                keys = [key for key in keys if not key.startswith("model.init_cfg")]
            layers.append({key: copy.deepcopy(given[key]) for key in keys})
        return layers

    def _model_row(self, planned: Planned, row: Row) -> dict[str, list[Test]]:
        plan, options = planned.plan, planned.options[row.label]
        model, config = beside(plan, str(row.model)), row.config and beside(plan, row.config)
        of_test = ("levels", "launcher", *OF_EVERY_DATASET)
        own = {key: value for key, value in options.items() if key not in of_test}
        opened = Checkpoint(model) if is_checkpoint(model) else model
        detector = Detector(opened, config=config, options=own)
        meta = opened.content["meta"] if isinstance(opened, Checkpoint) else {}
        parts = code.of_parts([getattr(detector.model, k, None) for k in ("model_config", "steps")])
        tests = {}
        for title in row.test or plan.test:
            column, data = planned.columns[title], plan.test[title]
            if column:
                _require_unseen(detector, column)
                column.require_people(trained_on(meta).get("person_category"))
            is_ours = data.benchmark and "model" in meta  # any other keeps its size, as in `test`
            usual = BENCHMARKS[str(data.benchmark)].size_for(meta["model"]) if is_ours else None
            size = data.input_size or options.get("input_size") or usual
            settings = [detector.identity, parts, size, options.get("levels")]
            key = fingerprints.digest([settings, _about(column, title)])
            above = self.work_dir / "runs" / _plain(short_name(model))
            folder = _folder(above, f"on_{title}", key)
            name, place = f"test {row.model} on {data.data_root}", folder if column else None
            sized = options | ({"input_size": size} if size else {})
            test = Test(name, row.place, place, None, column, config, model, sized)
            tests[title] = [self._shared(key, test)]
        return tests

    def _config(self, plan: Plan, row: Row) -> tuple[Config, str, str]:
        """The config that a row trains, but for its seed; its name; and that of its folders."""
        config, name, stem = _base_config(plan, row)
        config = load_config(config, data_root=self._roots(plan, row))
        for options in (*self._options(plan, row), _NO_VALIDATION):
            config = load_config(config, options)
        complete_datasets(config)
        with blamed_on(config.filename), DefaultScope.overwrite_default_scope("mmdet"):
            Compose(describe(config)["test_pipeline"])  # which no step of training tries
        if found := benchmark_in(config, "train_dataloader"):
            config.benchmark = found.name  # so that it is tested there at its own size
        if self.shorten < 1:
            variants.shorten(config, self.shorten)
        if row.starts_from:
            config.load_from = None  # the job sets it; the fingerprint has the parent's instead
        if row.options or len(row.train) > 1:
            name, stem = f"{name} for {row.label!r}", f"{stem}+{_plain(row.label).strip('+_')}"
        return config, name, stem

    def _config_row(
        self, planned: Planned, row: Row, config: Config, name: str, stem: str
    ) -> dict[str, list[Test]]:
        plan, size = planned.plan, planned.options[row.label].get("input_size")
        data, is_there = self._training_data(planned, row, config)
        tests: dict[str, list[Test]] = {title: [] for title in row.test or plan.test}
        for seed in range(plan.seeds):
            parent = planned.trainings[row.starts_from][seed] if row.starts_from else None
            seeded = load_config(config, {"randomness.seed": seed})
            start = (parent.folder.name if parent.folder else parent.name) if parent else None
            key = fingerprints.of_training(seeded, data, start)
            folder = _folder(self.work_dir / "runs", stem, f"seed{seed}_{key}")
            place = folder if is_there and (not parent or parent.folder) else None
            job = Training(f"train {name}, seed {seed}", row.place, place, parent, seeded)
            planned.trainings.setdefault(row.label, []).append(job := self._shared(key, job))
            for title in tests:
                tests[title].append(self._test(planned, title, job, key, seeded, size))
        return tests

    def _roots(self, plan: Plan, row: Row) -> list[dict[str, Any]] | None:
        roots = []
        for data in row.train:
            own = dict(split=data.split, weight=data.weight, boxes=data.boxes)
            settings = self.datasets.settings(plan, data) | own
            roots.append({key: value for key, value in settings.items() if value is not None})
        return roots or None

    def _training_data(self, planned: Planned, row: Row, config: Config) -> tuple[object, bool]:
        """Its fingerprint, and whether it is all there. Copies of test images are left out."""
        datasets = pedestrian_datasets(config, "train_dataloader")
        has_others = any("ann_file" in part for part in nested_dicts(config.train_dataloader))
        if has_others or not (datasets and all(each.get("data_root") for each in datasets)):
            raise InputError(
                f"{row.config}: has no PedestrianDataset with a folder to train on. Give one with "
                "`train` in a plan, or with --train."
            )
        columns = [c for c in planned.columns.values() if c and c.data.split != "train"]
        hashes, used = [], planned.trained_on.setdefault(row.label, [])
        for at, dataset in enumerate(datasets):
            data = row.train[at] if at < len(row.train) else Data(dataset["data_root"])
            found = self.datasets.read(dataset, data)
            hashes.append(found[1] if found else data.data_root)
            if found:
                used.append((data, found[0].truth))
                if copies := self.datasets.copies(found[0], columns):
                    dataset["without"] = [*dataset.get("without", ()), *copies]
        return hashes, len(used) == len(datasets)

    def _test(
        self,
        planned: Planned,
        title: str,
        training: Training,
        trained_key: str,
        config: Config,
        size: object,
    ) -> Test:
        column, data = planned.columns[title], planned.plan.test[title]
        size, config = data.input_size or size, copy.deepcopy(config)
        if data.benchmark:
            switch_benchmark(config, BENCHMARKS[data.benchmark], size)
        settings = [fingerprints.of_testing(config), size, _about(column, data.data_root)]
        key = fingerprints.digest(settings)
        above = training.folder if column else None
        folder = _folder(above, f"on_{data.benchmark or title}", key) if above else None
        name = f"test{training.name.removeprefix('train')}, on {data.data_root}"
        first = pedestrian_datasets(config, "train_dataloader")[0]
        is_own = column is not None and column.is_val_of(first["data_root"])
        if column:
            column.require_people(first.get("person_category"))
        sized = {"input_size": size} if size else {}
        job = Test(name, training.place, folder, training, column, config, None, sized, is_own)
        return self._shared(trained_key + key, job)

    def _shared(self, key: str, job: J) -> J:
        known = self.jobs.setdefault(key, job)
        assert isinstance(known, type(job))
        return known


def _base_config(plan: Plan, row: Row) -> tuple[Config, str, str]:
    """A row's config before the options, its name, and that of its folders."""
    name = str(row.config)
    config = load_config(beside(plan, name))
    if not plan.base:
        return config, name, _plain(short_name(name))
    usual, stem = load_config(beside(plan, str(plan.config))), _plain(short_name(plan.base))
    switches = variants.differences(config.to_dict(), usual.to_dict())
    config = variants.switched(load_config(beside(plan, plan.base)), switches)
    if not switches:
        return config, plan.base, stem
    return config, f"{plan.base} with the switches of {name}", f"{stem}+{_plain(short_name(name))}"


def _require_own_parts(config: Config, imported: set[str]) -> None:
    """All rows run in one process, where one's module can replace a part that another names."""
    others = imported - set(fingerprints.imports_of(config))
    for part in code.classes_in(config.to_dict()):
        if module := next((m for m in others if f"{part.__module__}.".startswith(f"{m}.")), None):
            raise InputError(
                f"This row would build {part.__name__} from {module}, which only another row "
                "imports. Register your part under a name of its own, or import it in this row too."
            )


def _require_unseen(detector: Detector, column: Column) -> None:
    scored, _ = detector.require_unseen(column.truth, column.data.split)
    if len(scored.images) < len(column.truth.images):
        raise InputError(
            f"{detector.name}: was trained on a part of {column.root}. So that all rows are scored "
            f"on the rest, give --hold-out {detector.model.seen.hold_out}."
        )


def _about(column: Column | None, name: str) -> object:
    return (
        [column.fingerprint, column.rules.name, column.data.benchmark, column.data.boxes]
        if column
        else name
    )


def _folder(above: Path, name: str, key: str) -> Path:
    """The name is only for people to read, so a folder with this key under another is the same."""
    return next(above.glob(f"*_{key}"), above / f"{_plain(name)}_{key}")


def _plain(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name).strip("_")[:60]
