"""One training or one test, in a folder that is named for its fingerprint."""

import copy
import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from widerperson.data import read_detections
from widerperson.errors import InputError
from widerperson.evaluation.result import VERSIONS, Result
from widerperson.evaluation.scoring import score
from widerperson.experiments.configs import load_config
from widerperson.experiments.plans.datasets import Column
from widerperson.experiments.runs import train
from widerperson.experiments.testing import test
from widerperson.files import write_json, write_text
from widerperson.plugin.runner.checkpoints import plain, read_checkpoint
from widerperson.plugin.runner.config import input_size_of
from widerperson.plugin.runner.processes import from_main
from widerperson.plugin.runner.work_dir import FINAL, WorkDir, periodic_checkpoints

SCORE, CONFIG = "score.json", "config.py"


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    place: str  # of its row in the plan
    folder: Path | None  # None while its data, or that of a job that it needs, is missing
    needs: "Training | None"  # whose weights it takes

    OUTPUT = FINAL

    @property
    def output(self) -> Path:
        """Renamed into place, last of all."""
        assert self.folder
        return self.folder / self.OUTPUT

    @property
    def state(self) -> str:
        if not self.folder:
            return "lacks data"
        if self.output.exists():
            return "done"
        return "to resume" if periodic_checkpoints(self.folder) else "to do"

    @property
    def iterations(self) -> int | None:
        return None

    def run(self) -> None:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Training(Job):
    config: Config

    @property
    def iterations(self) -> int | None:
        return self.config.train_cfg.get("max_iters")

    def run(self) -> None:
        folder = self.output.parent
        options = {"load_from": str(self.needs.output)} if self.needs else {}
        resume = from_main(lambda: bool(periodic_checkpoints(folder)))
        train(self.config, work_dir=folder, resume=resume, options=options)
        from_main(lambda: WorkDir(folder).remove(periodic_checkpoints(folder)))  # a gigabyte each

    def remember(self, result: Result, config: Config) -> None:
        """Give the checkpoint this test's score threshold, if the test had its own settings."""
        checkpoint = read_checkpoint(self.output)
        meta = checkpoint["meta"]
        own = meta["model"], input_size_of(meta["test_pipeline"]), meta.get("threshold")
        if own == (plain(config.model), result.input_size, None):
            meta["threshold"] = result.best_f1.score
            WorkDir(self.output.parent).save(checkpoint, self.output)


@dataclass(frozen=True, eq=False)
class Test(Job):
    column: Column | None
    config: Config | str | None
    model: str | None  # None for that of the training that it needs
    options: Mapping[str, Any]
    is_validation: bool = False  # it is on the first dataset that the model was trained on

    OUTPUT = SCORE

    def run(self) -> None:
        column, model = self.column, self.needs.output if self.needs else self.model
        assert column
        assert model
        run = test(
            *((copy.deepcopy(self.config), model) if self.config else (model, None)),
            data_root=column.root,
            split=column.data.split,
            truth=replace(column.truth, box_kind=column.data.boxes or column.truth.box_kind),
            protocol=column.rules.name,
            work_dir=self.folder,
            options={**self.options, "test_dataloader.batch_size": 1},  # as papers time models
        )
        if run.result and run.detections_file:  # in the main process
            if self.needs and isinstance(self.config, Config):
                tested = load_config(self.config, self.options)
                write_text(self.output.with_name(CONFIG), tested.pretty_text)
                if self.is_validation:
                    self.needs.remember(run.result, self.config)
            more = dict(
                frames_per_second=run.frames_per_second,
                device=_device_name(),
                parameters=run.parameters,
                detections_file=run.detections_file.relative_to(self.output.parent).as_posix(),
            )
            write_json(self.output, run.result.to_dict() | more, indent=2)

    def record(self) -> dict[str, Any]:
        """Its result, with `frames_per_second`, `device`, `parameters` and `detections_file`."""
        content = json.loads(self.output.read_text(encoding="utf-8"))
        if content["format_version"] > VERSIONS["format_version"]:
            raise InputError(f"{self.output}: has a later format. Upgrade widerperson to read it.")
        return content

    @property
    def detections_file(self) -> Path:
        return self.output.parent / self.record()["detections_file"]

    def result(self) -> Result:
        """From its detections, since intervals and curves need the matches."""
        assert self.column
        truth = self.column.truth
        return score(truth, read_detections(self.detections_file, truth), self.column.rules)


def _device_name() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"{platform.machine()} CPU with torch's threads at {torch.get_num_threads()}"
