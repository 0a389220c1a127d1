"""`train`, and what a run gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from widerperson.data import Detections
from widerperson.data.conversion import usual_file_name
from widerperson.evaluation import Result
from widerperson.experiments.benchmarks import benchmark_in
from widerperson.experiments.configs import load_config
from widerperson.files import StrPath
from widerperson.plugin.datasets.metric import miss_rate_metric
from widerperson.plugin.datasets.split import reading_once
from widerperson.plugin.runner.processes import from_main, join
from widerperson.plugin.runner.runner import PedestrianRunner
from widerperson.plugin.runner.work_dir import WorkDir


@dataclass(frozen=True)
class Run:
    """`result` is None with no labelled split to score, and in all but the main process."""

    folder: Path
    result: Result | None
    detections: Detections | None
    detections_file: Path | None = None
    frames_per_second: float | None = None


class _QuietRunner(PedestrianRunner):
    is_quiet = True


def train(
    config: Config | StrPath,
    *,
    data_root: StrPath | None = None,
    images: StrPath | None = None,
    hold_out: float | None = None,
    work_dir: StrPath | None = None,
    resume: bool | StrPath = False,
    overwrite: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Run:
    """Train a detector, as in `train("custom/crowd_small", data_root="my_photos")`.

    Args:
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
        runner.train(resume, overwrite)
    if (metric := miss_rate_metric(runner.val_loop)) is None or metric.detections is None:
        return Run(Path(cfg.work_dir), None, None)
    file = Path(cfg.work_dir, usual_file_name(metric.truth))
    return Run(Path(cfg.work_dir), metric.result, metric.detections, file)


def work_dir_of(cfg: Config) -> Path:
    default = Path("work_dirs", Path(cfg.filename or "run").stem)
    return Path(cfg.get("work_dir") or default).expanduser()
