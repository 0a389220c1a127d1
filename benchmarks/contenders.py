"""One timed run of a detector, in this process. It prints its figures as JSON.

python -m benchmarks.contenders train|test|sweep WHO CONFIG DATA STEPS [KEY=VALUE ...]

WHO is ours, stock or stock-mixed. Weights are random and barely move, so nothing is downloaded.
The first fifth of the steps warm up.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest import mock

import torch
from mmdet.registry import METRICS, MODELS
from mmengine.config import Config
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from torch import Tensor

from benchmarks.peers.stock_mmdet import stock_config
from widerperson.experiments import light, load_config
from widerperson.experiments.configs import parse_options
from widerperson.experiments.light.adapters import ModelAdapter
from widerperson.experiments.light.runner import StudyRunner
from widerperson.plugin.runner.checkpoints import describe, write_checkpoint
from widerperson.plugin.runner.config import resize_to_input_size
from widerperson.plugin.runner.runner import PedestrianRunner

Figures = dict[str, float]


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return perf_counter()


def seconds_each(step: Callable[[int], object], steps: int) -> float:
    for at in range(steps):
        if at == steps // 5:
            started = now()
        step(at)
    return (now() - started) / (steps - steps // 5)


class Stopwatch(Hook):
    """The device is waited for only twice, so that the timing changes no overlap."""

    def __init__(self, steps: int) -> None:
        self._steps, self._started, self.seconds = steps, now(), 0.0

    def _after_iter(self, runner: Runner, batch_idx: int, **step: Any) -> None:
        if batch_idx + 1 == self._steps // 5:
            self._started = now()
        if batch_idx + 1 == self._steps:
            self.seconds = (now() - self._started) / (self._steps - self._steps // 5)


@METRICS.register_module()
class NoMetric(BaseMetric):
    """Scoring has a row of its own."""

    default_prefix = ""

    def process(self, data_batch: object, data_samples: Any) -> None:
        self.results += [len(sample["pred_instances"]["scores"].cpu()) for sample in data_samples]

    def compute_metrics(self, results: list[int]) -> Figures:
        return {}


def train(who: str, cfg: Config, steps: int) -> Figures:
    cfg.merge_from_dict({"train_cfg.max_iters": steps, "optim_wrapper.optimizer.lr": 1e-7})
    runner = _runner(who, cfg)
    runner.register_hook(watch := Stopwatch(steps))
    passes: list[list[Any]] = []  # the shape of each pass' images, and its RoIs
    if who == "ours":
        runner.model.backbone.register_forward_pre_hook(lambda _, x: passes.append([x[0].shape]))
        forward = runner.model.roi_head._bbox_forward

        def noted_forward(features: tuple[Tensor], rois: Tensor) -> Any:
            passes[-1].append(rois)
            return forward(features, rois)

        runner.model.roi_head._bbox_forward = noted_forward
    # Random weights stand in for pretrained ones here, so the same layers must stay frozen.
    as_pretrained = mock.patch(
        "widerperson.plugin.runner.first_weights.random_parts", return_value=[]
    )
    with mock.patch.object(runner, "save_checkpoint"), as_pretrained:
        runner.train()
    figures = dict(seconds=watch.seconds)
    if torch.cuda.is_available():
        figures["gigabytes"] = torch.cuda.max_memory_reserved() / 1e9
    if passes:
        del runner.model.roi_head._bbox_forward
        figures["floor"] = _floor(runner, passes.copy(), steps)
    return figures


def _floor(runner: Any, passes: list[list[Any]], steps: int) -> float:
    """The same layers on the same shapes and RoIs, with no data, targets, proposals or losses."""
    model, optimiser, each = runner.model, runner.optim_wrapper, len(passes) // steps
    device = passes[0][1].device
    inputs = {shape: torch.randn(shape, device=device) for shape in {shape for shape, _ in passes}}

    def step(at: int) -> None:
        for shape, rois in passes[at * each : (at + 1) * each]:
            with torch.autocast(device.type, runner.dtype, enabled=bool(runner.dtype)):
                features = model.extract_feat(inputs[shape])
                [scores], [offsets] = model.rpn_head(features)
                boxes = model.roi_head._bbox_forward(features, rois)
            outputs: list[Tensor] = [scores, offsets, boxes["cls_score"], boxes["bbox_pred"]]
            optimiser.backward(torch.stack([output.mean() for output in outputs]).sum())
        optimiser.step()
        optimiser.zero_grad()

    return seconds_each(step, steps)


def test(who: str, cfg: Config, steps: int) -> Figures:
    cfg.test_evaluator = dict(type="NoMetric")
    runner = _runner(who, cfg)
    runner.register_hook(watch := Stopwatch(len(runner.test_dataloader)))
    runner.model.init_weights()
    runner.test()
    return dict(seconds=watch.seconds / cfg.test_dataloader.batch_size)


def sweep(who: str, cfg: Config, steps: int) -> Figures:
    """`steps` people at the paper's levels; then the detector alone on as many batches."""
    resize_to_input_size(cfg)
    model, checkpoint = MODELS.build(cfg.model), Path(cfg.work_dir, "random.pth")
    model.init_weights()
    write_checkpoint(dict(meta=describe(cfg), state_dict=model.state_dict()), checkpoint)
    shoot, detect = StudyRunner.shoot, ModelAdapter.detect
    sizes, batches, figures = list[int](), dict[int, Any](), Figures()

    def timed_shoot(runner: StudyRunner, name: str, readings: Any, jobs: Any) -> Any:
        runner._shots(runner.originals[jobs[0].image], jobs[0], None)  # to warm up
        sizes.clear()
        started = now()
        shots = shoot(runner, name, readings, jobs)
        figures["seconds"], started = now() - started, now()
        for size in sizes:
            detect(runner.adapter, batches[size])  # type: ignore[arg-type]
        figures["floor"] = now() - started
        return shots

    def noted_detect(adapter: ModelAdapter, batch: list[Any]) -> Any:
        sizes.append(len(batch))
        batches.setdefault(len(batch), batch)
        return detect(adapter, batch)

    with (
        mock.patch.object(StudyRunner, "shoot", timed_shoot),
        mock.patch.object(ModelAdapter, "detect", noted_detect),
    ):
        light.sweep(checkpoint, cfg.data_root, sensor="generic", limit=steps, work_dir=cfg.work_dir)
    return figures


def _runner(who: str, cfg: Config) -> Any:
    cfg.merge_from_dict(dict.fromkeys(("val_dataloader", "val_cfg", "val_evaluator")))
    if who == "ours":
        return PedestrianRunner.from_cfg(cfg)
    return Runner.from_cfg(stock_config(cfg, mixed=who == "stock-mixed"))


if __name__ == "__main__":
    work, who, config, data, steps, *assignments = sys.argv[1:]
    options = {"model.init_cfg": None, **parse_options(assignments)}
    init_default_scope("mmdet")
    with tempfile.TemporaryDirectory() as folder:
        cfg = load_config(config, options, data_root=data, work_dir=folder)
        print(json.dumps(dict(train=train, test=test, sweep=sweep)[work](who, cfg, int(steps))))
