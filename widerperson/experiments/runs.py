"""Training and testing."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from widerperson.data import Annotations, Detections
from widerperson.data.formats.registry import format_named
from widerperson.errors import InputError
from widerperson.evaluation import Result
from widerperson.experiments.benchmarks import (
    benchmark_in,
    own_benchmark,
    size_if_trained_on,
    switch_benchmark,
)
from widerperson.experiments.configs import load_config
from widerperson.files import StrPath, new_folder, write_json
from widerperson.plugin.runner.config import pedestrian_datasets
from widerperson.plugin.runner.hooks import SpeedHook
from widerperson.plugin.runner.processes import from_main, joined
from widerperson.plugin.runner.runner import PedestrianRunner, miss_rate_metric
from widerperson.plugin.runner.work_dir import RESULT, WorkDir, record_test


@dataclass(frozen=True)
class Run:
    """`result` is None with no labelled split to score, and in all but the main process."""

    folder: Path
    result: Result | None
    detections: Detections | None
    detections_file: Path | None = None
    frames_per_second: float | None = None


def train(
    config: Config | StrPath,
    *,
    data_root: StrPath | None = None,
    work_dir: StrPath | None = None,
    resume: bool | StrPath = False,
    overwrite: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Run:
    """Train a detector, as in `train("custom/crowd_small", data_root="my_photos")`.

    Args:
        work_dir: gets `final.pth`, `result.json`, the resolved config and a log. One that holds a
            run is refused, unless that is resumed or `overwrite` is set.
        resume: a checkpoint, or True for the work dir's latest.
        options: changes to the config, such as `{"train_cfg.max_iters": 10}`.
    """
    cfg = load_config(config, options, data_root=data_root, work_dir=work_dir)
    cfg.work_dir = str(_work_dir(cfg))
    if found := benchmark_in(cfg, "train_dataloader"):
        cfg.benchmark = found.name  # so that testing there keeps this run's size

    def check_is_free() -> None:
        with (files := WorkDir(cfg.work_dir)).locked():
            files.claim(resume or cfg.get("resume", False), overwrite)

    # Here too, so that a run that is refused adds nothing to the log of the one that is there.
    with joined(cfg):
        from_main(check_is_free)
        runner = PedestrianRunner.from_cfg(cfg)
        runner.train(resume, overwrite)
    metric = miss_rate_metric(runner.val_loop)
    return Run(Path(cfg.work_dir), metric and metric.result, metric and metric.detections)


def test(
    config: Config | StrPath,
    checkpoint: StrPath,
    *,
    data_root: StrPath | None = None,
    split: str | None = None,
    work_dir: StrPath | None = None,
    options: Mapping[str, Any] | None = None,
) -> Run:
    """Score a checkpoint, as in `test("custom/crowd_small", "final.pth", data_root="my_photos")`.

    Args:
        data_root: on another benchmark than the config's, that one's input size and split are used.
        split: by default the config's. One with no annotations gives only detections.
        work_dir: gets a new folder, such as `test_val`, with `result.json` and the detections.
    """
    cfg = load_config(config, options, data_root=data_root, work_dir=work_dir)
    with joined(cfg):
        return _test(cfg, checkpoint, split, (options or {}).get("input_size"))


def _test(cfg: Config, checkpoint: StrPath, split: str | None, input_size: object) -> Run:
    datasets = pedestrian_datasets(cfg, "test_dataloader")
    if len(datasets) != 1:
        raise InputError(f"{cfg.filename}: test_dataloader must have one PedestrianDataset.")
    if (found := benchmark_in(cfg, "test_dataloader")) and found.name != own_benchmark(cfg):
        switch_benchmark(cfg, found, input_size or size_if_trained_on(found, checkpoint))
    datasets[0]["split"] = split or datasets[0]["split"]
    folder = from_main(lambda: new_folder(_work_dir(cfg) / f"test_{datasets[0]['split']}"))
    cfg.merge_from_dict(dict(work_dir=str(folder), load_from=str(checkpoint), resume=False))
    runner = PedestrianRunner.from_cfg(cfg)
    runner.register_hook(speed := SpeedHook())
    runner.test()

    metric = miss_rate_metric(runner.test_loop)
    if metric is None or metric.detections is None:
        return Run(folder, None, None)
    file = _write_detections(metric.detections, metric.truth, folder)
    if metric.result:
        write_json(folder / RESULT, metric.result.to_dict(), indent=2)
    record_test(folder, checkpoint)
    return Run(folder, metric.result, metric.detections, file, speed.frames_per_second)


def _work_dir(cfg: Config) -> Path:
    default = Path("work_dirs", Path(cfg.filename or "run").stem)
    return Path(cfg.get("work_dir") or default).expanduser()


def _write_detections(detections: Detections, truth: Annotations, folder: Path) -> Path:
    own = format_named(truth.format)
    writer = own if own.detections_file else format_named("coco")
    writer.write_detections(detections, file := folder / writer.detections_file, truth)
    return file
