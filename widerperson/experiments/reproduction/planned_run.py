"""One training or one test, in a folder that is named for its fingerprint."""

import copy
import json
import platform
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from widerperson.errors import InputError
from widerperson.evaluation.result import VERSIONS
from widerperson.experiments.runs import train
from widerperson.experiments.testing import test
from widerperson.files import write_json
from widerperson.plugin.datasets.split import split_of
from widerperson.plugin.runner.config import pedestrian_datasets
from widerperson.plugin.runner.copies import copies_to_leave_out
from widerperson.plugin.runner.processes import from_main
from widerperson.plugin.runner.resolving import resolve
from widerperson.plugin.runner.work_dir import FINAL, WorkDir, periodic_checkpoints

SCORE = "score.json"


@dataclass(frozen=True, eq=False)
class PlannedRun:
    name: str
    config: Config
    benchmark: str
    is_training: bool
    needs: "PlannedRun | None"  # the training whose weights it takes
    folder: Path | None  # None while its data, or that of a job that it needs, is missing

    @property
    def output(self) -> Path:
        """Renamed into place, last of all."""
        assert self.folder
        return self.folder / (FINAL if self.is_training else SCORE)

    @property
    def state(self) -> str:
        if not self.folder:
            return "lacks data"
        if self.output.exists():
            return "done"
        return "to resume" if periodic_checkpoints(self.folder) else "to do"

    def run(self) -> None:
        if self.is_training:
            self._train()
        else:
            self._test()

    def score(self) -> dict[str, Any]:
        """A finished test's result, with `frames_per_second` and `device`."""
        content = json.loads(self.output.read_text(encoding="utf-8"))
        if content["format_version"] > VERSIONS["format_version"]:
            raise InputError(f"{self.output}: has a later format. Upgrade widerperson to read it.")
        return content

    def _train(self) -> None:
        folder = self.output.parent
        options = {"load_from": str(self.needs.output)} if self.needs else {}
        resume = from_main(lambda: bool(periodic_checkpoints(folder)))
        config = copy.deepcopy(self.config)
        if left_out := from_main(self._copies_of_test_images):
            pedestrian_datasets(config, "train_dataloader")[0]["without"] = left_out
        train(config, work_dir=folder, resume=resume, options=options)
        from_main(lambda: WorkDir(folder).remove(periodic_checkpoints(folder)))  # a gigabyte each

    def _copies_of_test_images(self) -> list[str]:
        """`train` looks for those of its validation split, and these trainings have none."""
        config = resolve(self.config)
        [training] = pedestrian_datasets(config, "train_dataloader")
        scored = []
        with suppress(InputError):  # this benchmark's test split need not be there
            scored = list(map(split_of, pedestrian_datasets(config, "test_dataloader")))
        if (copies := copies_to_leave_out(split_of(training), scored)) is None:
            raise InputError(f"{training['data_root']}: has only copies of the test images.")
        return [*training.get("without", ()), *copies]

    def _test(self) -> None:
        assert self.needs
        singly = {"test_dataloader.batch_size": 1}  # as the paper's frames per second are
        run = test(self.config, self.needs.output, work_dir=self.folder, options=singly)
        if run.result:
            speed = {"frames_per_second": run.frames_per_second, "device": _device_name()}
            write_json(self.output, run.result.to_dict() | speed, indent=2)


def _device_name() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"{platform.machine()} CPU with torch's threads at {torch.get_num_threads()}"
