"""What a run shows, and what stops it."""

import logging
import math
from collections import ChainMap, deque
from collections.abc import Mapping, Sequence
from statistics import fmean
from time import perf_counter
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.dist import all_gather_object, master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from widerperson.errors import TrainingError, some_of
from widerperson.plugin.datasets.batches import LikeShapesBatchSampler
from widerperson.plugin.models.caps import CapWatch, warn_of_caps
from widerperson.plugin.runner.losses import Step
from widerperson.progress import Progress

log = logging.getLogger(__name__)


@HOOKS.register_module()
class ProgressHook(Hook):
    """Shows the step, the recent loss and the time left."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._losses: deque[float] = deque(maxlen=20)

    @master_only
    def before_train_iter(self, runner: Runner, **step: Any) -> None:
        self._bar = self._bar or Progress("Training", runner.max_iters, done=runner.iter)

    def after_losses(self, runner: Runner, steps: Sequence[Step]) -> None:
        self._losses.extend(step.figures["loss"] for step in steps)

    @master_only
    def after_train_iter(self, runner: Runner, **step: Any) -> None:
        self._advance(f"loss {fmean(self._losses):.3f}" if self._losses else "")

    @master_only
    def before_val(self, runner: Runner) -> None:
        self._start_detecting("Validating", len(runner.val_dataloader.sampler))

    @master_only
    def before_test(self, runner: Runner) -> None:
        self._start_detecting("Testing", len(runner.test_dataloader.sampler))

    @master_only
    def after_val_iter(self, runner: Runner, outputs: Sequence[Any], **step: Any) -> None:
        for _ in outputs:
            self._advance()

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: Mapping[str, Any]) -> None:
        self.after_test_epoch(runner, metrics)
        rates = [f"{k.split('/')[0]} {v:.2f}%" for k, v in metrics.items() if "/mr_" in k]
        if rates and self._losses and runner.iter < runner.max_iters:
            log.info("MR at iteration %d: %s", runner.iter, ", ".join(rates))

    @master_only
    def after_test_epoch(self, runner: Runner, metrics: Mapping[str, Any]) -> None:
        self.close()

    after_test_iter = after_val_iter

    def close(self) -> None:
        if self._bar:
            self._bar.close()
        self._bar = None

    def _advance(self, note: str = "") -> None:
        assert self._bar
        self._bar.advance(note)

    def _start_detecting(self, title: str, images: int) -> None:
        self.close()
        self._bar = Progress(title, images)


class CapHook(Hook):
    """Warns of the images, of all processes, in which the model reached a cap."""

    def before_val(self, runner: Any) -> None:
        self._watch = CapWatch(runner.detector, runner.cfg.model)
        self._reached: dict[object, list[str]] = {}  # by image, as some are seen twice

    def after_val_iter(self, runner: Runner, outputs: Sequence[Any], **step: Any) -> None:
        images = (sample.get("img_path") for sample in outputs)
        self._reached.update(zip(images, self._watch.reached(outputs), strict=True))

    def after_val(self, runner: Runner) -> None:
        self._watch.close()
        warn_of_caps(ChainMap(*all_gather_object(self._reached)).values())

    before_test, after_test_iter, after_test = before_val, after_val_iter, after_val


class DatasetOrderHook(Hook):
    """Gives metrics their results in the dataset's order, on which mmdet's tools rely."""

    def after_val_iter(self, runner: Runner, batch_idx: int, **step: Any) -> None:
        _restore_order(runner.val_loop, batch_idx)

    def after_test_iter(self, runner: Runner, batch_idx: int, **step: Any) -> None:
        _restore_order(runner.test_loop, batch_idx)


def _restore_order(loop: Any, batch: int) -> None:
    batches = loop.dataloader.batch_sampler
    if isinstance(batches, LikeShapesBatchSampler) and batch == len(batches) - 1:
        for metric in loop.evaluator.metrics:
            if len(metric.results) == len(batches.sampler):
                metric.results[:] = batches.in_dataset_order(metric.results)


class SpeedHook(Hook):
    """Times the model in testing, from an image in memory to its boxes."""

    priority = "HIGHEST"

    def __init__(self) -> None:
        self._started = 0.0
        self._seconds_per_image: list[float] = []

    @property
    def frames_per_second(self) -> float:
        """Of one process, less the first tenth of the images, which warm the device up."""
        seconds = self._seconds_per_image
        return 1 / fmean(seconds[math.ceil(len(seconds) / 10) :] or seconds)

    def before_test_iter(self, runner: Runner, **step: Any) -> None:
        self._started = _time_when_idle()

    def after_test_iter(self, runner: Runner, outputs: Sequence[Any], **step: Any) -> None:
        self._seconds_per_image += [(_time_when_idle() - self._started) / len(outputs)] * len(
            outputs
        )


def _time_when_idle() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return perf_counter()


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Stops at a loss that is NaN or infinite, before a checkpoint can be saved."""

    priority = "HIGHEST"

    def after_losses(self, runner: Runner, steps: Sequence[Step]) -> None:
        for step in steps:
            if not math.isfinite(step.figures["loss"]):
                terms = [k for k, v in step.figures.items() if "loss" in k and not math.isfinite(v)]
                what = f"the loss ({', '.join(terms[1:])}) on {some_of(step.images)}"
                raise diverged(runner, what, step.number, step.rate)


def diverged(runner: Any, what: str, iteration: int, rate: float) -> TrainingError:
    return TrainingError(
        f"Training diverged at iteration {iteration}, with a learning rate of {rate:g}: "
        f"{what} became NaN or infinite. Try a longer warm-up, or --cfg-options with a lower "
        f"optim_wrapper.optimizer.lr or precision=full. {runner.how_to_go_on()}"
    )
