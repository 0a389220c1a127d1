"""`train`, and what a run gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmengine.config import Config
from mmengine.hooks import Hook

from widerperson.data import Detections
from widerperson.errors import InputError, WiderPersonError
from widerperson.evaluation import Result
from widerperson.experiments.benchmarks import benchmark_in
from widerperson.experiments.configs import load_config
from widerperson.experiments.monitoring import MonitorHook
from widerperson.files import StrPath
from widerperson.plugin.datasets.metric import miss_rate_metrics
from widerperson.plugin.datasets.split import reading_once
from widerperson.plugin.runner.processes import from_main, join
from widerperson.plugin.runner.runner import PedestrianRunner
from widerperson.plugin.runner.work_dir import WorkDir


@dataclass(frozen=True)
class Run:
    """`result` is None with no labelled split to score, and in all but the main process.

    Of several datasets that were validated on, it and the detections are the first one's.
    """

    folder: Path
    result: Result | None
    detections: Detections | None
    detections_file: Path | None = None
    frames_per_second: float | None = None
    parameters: int | None = None
    results: Mapping[str, Result] = field(default_factory=dict)  # of a training, by dataset


class _QuietRunner(PedestrianRunner):
    is_quiet = True


def train(
    config: Config | StrPath,
    *,
    data_root: StrPath | Sequence[StrPath | Mapping[str, Any]] | None = None,
    images: StrPath | None = None,
    hold_out: float | None = None,
    work_dir: StrPath | None = None,
    resume: bool | StrPath = False,
    overwrite: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Run:
    """Train a detector, as in `train("custom/crowd_small", data_root="my_photos")`.

    Args:
        data_root: a folder, or a list of them. One in a list may be a dataset's own settings, as
            `dict(data_root="everyday", weight=2)`.
        images: their folder, if they do not lie with the annotations.
        hold_out: for a dataset that is not divided, the share of its images to validate on.
        work_dir: gets `final.pth`, the validation split's detections and `result.json`, the
            resolved config and a log. One that holds a run is refused, unless that is resumed or
            `overwrite` is set.
        resume: a checkpoint, or True for the work dir's latest.
        options: changes to the config, such as `{"train_cfg.max_iters": 10}`.
    """
    places = dict(data_root=data_root, images=images, work_dir=work_dir)
    cfg = load_config(config, options, hold_out=hold_out, **places)
    cfg.work_dir = str(work_dir_of(cfg))
    if found := benchmark_in(cfg, "train_dataloader"):
        cfg.benchmark = found.name  # so that testing there keeps this run's size

    def check_is_free() -> None:
        with (files := WorkDir(cfg.work_dir)).locked():
            files.claim(resume or cfg.get("resume", False), overwrite)

    # Here too, so that a run that is refused adds nothing to the log of the one that is there.
    join(cfg)
    from_main(check_is_free)
    with reading_once():
        runner = _QuietRunner.from_cfg(cfg)
        runner.register_hook(MonitorHook())
        runner.train(resume, overwrite)
    metrics = [each for each in miss_rate_metrics(runner.val_loop) if each.detections is not None]
    if not metrics:
        return Run(Path(cfg.work_dir), None, None)
    first, results = metrics[0], {m.prefix or m.truth.name: m.result for m in metrics if m.result}
    file = runner.files.validation_files(first)[0]
    return Run(Path(cfg.work_dir), first.result, first.detections, file, results=results)


class _Enough(BaseException):
    pass


class _StopHook(Hook):
    priority = "LOW"

    def after_train_iter(self, runner: Any, **step: Any) -> None:
        raise _Enough


def try_a_step(config: Config) -> None:
    """Raise whatever would stop a training by the end of its first step. Nothing is kept."""
    with TemporaryDirectory() as folder, reading_once():
        cfg = load_config(config, {"visualizer": None}, work_dir=folder)
        try:
            runner = _QuietRunner.from_cfg(cfg)
            runner.register_hook(_StopHook())
            runner.train()
        except _Enough:
            pass
        except WiderPersonError:
            raise
        except Exception as error:  # a user's part can raise anything
            raise InputError(f"Its first step fails ({type(error).__name__}: {error}).") from error


def work_dir_of(cfg: Config) -> Path:
    default = Path("work_dirs", Path(cfg.filename or "run").stem)
    return Path(cfg.get("work_dir") or default).expanduser()
