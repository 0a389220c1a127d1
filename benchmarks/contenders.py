"""One timed run of a detector, in this process. It prints its figures as JSON.

python -m benchmarks.contenders train|test|sweep WHO CONFIG DATA STEPS [KEY=VALUE ...]

WHO is ours, ours-full, stock or stock-mixed. Weights are random and barely move, so nothing is
downloaded. The first fifth of the training steps warm up, and so does a first pass of testing.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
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
from torch.utils._pytree import tree_leaves

from benchmarks.peers.stock_mmdet import stock_config
from widerperson.experiments import Detector, light, load_config
from widerperson.experiments.configs import parse_options
from widerperson.experiments.light.runner import StudyRunner
from widerperson.plugin.runner.checkpoints import describe, write_checkpoint
from widerperson.plugin.runner.config import fit_pipelines
from widerperson.plugin.runner.precision import autocast_dtype, weights_cast_once
from widerperson.plugin.runner.runner import PedestrianRunner

Figures = dict[str, float]
_PROPOSALS_PER_PERSON = 9  # at the paper's input size, this gives about a trained model's 850 RoIs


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
    passes: list[list[Any]] = []  # the shape of each pass' images, and any RoIs
    if roi_head := getattr(runner.model, "roi_head", None):
        roi_head.loss = partial(_as_if_trained, roi_head.loss)
    if who == "ours":
        runner.model.backbone.register_forward_pre_hook(lambda _, x: passes.append([x[0].shape]))
    if who == "ours" and roi_head:
        forward = roi_head._bbox_forward

        def noted_forward(features: tuple[Tensor], rois: Tensor) -> Any:
            passes[-1].append(rois)
            return forward(features, rois)

        roi_head._bbox_forward = noted_forward
    # Random weights stand in for pretrained ones here, so the same layers must stay frozen.
    as_pretrained = mock.patch(
        "widerperson.plugin.runner.first_weights.random_parts", return_value=[]
    )
    with mock.patch.object(runner, "save_checkpoint"), as_pretrained:
        runner.train()
    figures = dict(seconds=watch.seconds)
    if torch.cuda.is_available():
        figures["gigabytes"] = torch.cuda.max_memory_reserved() / 1e9
    if passes := passes[len(passes) - steps * _passes_in_a_step(cfg) :]:  # less the checks
        if roi_head:
            del roi_head._bbox_forward
            figures["rois"] = sum(len(rois) for _, rois in passes) / sum(s[0] for s, _ in passes)
        figures["floor"] = _floor(runner, passes, steps)
    return figures


def _passes_in_a_step(cfg: Config) -> int:
    batch = cfg.train_dataloader.batch_size
    return -(-batch // (cfg.train_cfg.get("images_per_pass") or batch))


def _as_if_trained(loss: Callable[..., Any], features: Any, proposals: Any, samples: Any) -> Any:
    """A trained RPN puts several proposals on each person, and dynamic sampling keeps them all."""
    for found, sample in zip(proposals, samples, strict=True):
        people = sample.gt_instances.bboxes.repeat(_PROPOSALS_PER_PERSON, 1)[: len(found)]
        sizes = (people[:, 2:] - people[:, :2]).repeat(1, 2)
        found.bboxes[: len(people)] = people + sizes * (torch.rand_like(people) - 0.5) / 4
    return loss(features, proposals, samples)


def _floor(runner: Any, passes: list[list[Any]], steps: int) -> float:
    """The same layers on the same shapes and RoIs, with no data, targets, proposals or losses."""
    model, optimiser, each = runner.model, runner.optim_wrapper, len(passes) // steps
    device = next(model.parameters()).device
    dtype = autocast_dtype(runner.cfg.precision, device)
    inputs = {shape: torch.randn(shape, device=device) for shape in {shape for shape, *_ in passes}}

    @weights_cast_once()
    def step(at: int) -> None:
        for shape, *rois in passes[at * each : (at + 1) * each]:
            with torch.autocast(device.type, dtype, enabled=bool(dtype)):
                features = model.extract_feat(inputs[shape])
                outputs = [(model.rpn_head if rois else model.bbox_head)(features)]
                outputs += [model.roi_head._bbox_forward(features, *rois)] if rois else []
            learnt = (leaf for leaf in tree_leaves(outputs) if getattr(leaf, "grad_fn", None))
            optimiser.backward(torch.stack([leaf.mean() for leaf in learnt]).sum())
        optimiser.step()
        optimiser.zero_grad()

    return seconds_each(step, steps)


def test(who: str, cfg: Config, steps: int) -> Figures:
    """From the files to the boxes, with the weights of `load_from` if there are any."""
    cfg.test_evaluator = dict(type="NoMetric")
    if who.startswith("stock"):
        cfg.test_dataloader.batch_size = 1  # as in mmdet's configs: more would change the boxes
    runner = _runner(who, cfg)
    runner.model.init_weights()
    runner.test()
    started = now()
    runner.test_loop.run()
    return dict(seconds=(now() - started) / len(runner.test_dataloader.dataset))


def sweep(who: str, cfg: Config, steps: int) -> Figures:
    """`steps` people at the paper's levels, or for `whole-image` as many images at ten.

    `floor` is the time in the detector, `seconds` that of all the shots, and `whole` that of the
    call, from loading the model to writing the page.
    """
    checkpoint = cfg.get("load_from") or Path(cfg.work_dir, "random.pth")
    if not cfg.get("load_from"):
        fit_pipelines(cfg)
        model = MODELS.build(cfg.model)
        model.init_weights()
        write_checkpoint(dict(meta=describe(cfg), state_dict=model.state_dict()), checkpoint)
    figures = dict.fromkeys(("seconds", "floor", "whole"), 0.0)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **settings: Any) -> Any:
            started, result = now(), function(*arguments, **settings)
            figures[name] += now() - started
            return result

        return run

    settings: dict[str, Any] = dict(sensor="generic", limit=steps, work_dir=cfg.work_dir)
    if who == "whole-image":
        settings |= dict(whole_image=True, levels_e=[2**power for power in range(10)])
    with (
        mock.patch.object(StudyRunner, "shoot", timed("seconds", StudyRunner.shoot)),
        mock.patch.object(Detector, "find", timed("floor", Detector.find)),
    ):
        timed("whole", light.sweep)(checkpoint, cfg.data_root, **settings)
    return figures


def _runner(who: str, cfg: Config) -> Any:
    cfg.merge_from_dict(dict.fromkeys(("val_dataloader", "val_cfg", "val_evaluator")))
    if who.startswith("ours"):
        PedestrianRunner.is_quiet = True
        cfg.precision = "full" if who == "ours-full" else cfg.precision
        return PedestrianRunner.from_cfg(cfg)
    return Runner.from_cfg(stock_config(cfg, mixed=who == "stock-mixed"))


if __name__ == "__main__":
    work, who, config, data, steps, *assignments = sys.argv[1:]
    options = {"model.init_cfg": None, **parse_options(assignments)}
    init_default_scope("mmdet")
    with tempfile.TemporaryDirectory() as folder:
        cfg = load_config(config, options, data_root=data, work_dir=folder)
        print(json.dumps(dict(train=train, test=test, sweep=sweep)[work](who, cfg, int(steps))))
