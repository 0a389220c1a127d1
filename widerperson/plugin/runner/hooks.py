"""The hooks for progress, validation, precision and ignore regions."""

import logging
from collections import ChainMap, Counter, deque
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.dist import all_gather_object, broadcast, master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from widerperson.errors import some_of
from widerperson.plugin.models.caps import CapWatch, warn_of_caps
from widerperson.plugin.models.ignoring import honour_ignore_regions
from widerperson.plugin.models.ignoring.check import require_ignoring
from widerperson.plugin.runner.checkpoints import sees_mosaics
from widerperson.plugin.runner.losses import Step
from widerperson.plugin.runner.precision import accelerate
from widerperson.progress import Progress

log = logging.getLogger(__name__)


@HOOKS.register_module()
class ProgressHook(Hook):
    """Shows the step, the recent loss and the time left. It names a loss that is always 0."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._losses: deque[float] = deque(maxlen=20)
        self._totals: Counter[str] = Counter()

    @master_only
    def before_train_iter(self, runner: Runner, **step: Any) -> None:
        self._bar = self._bar or Progress("Training", runner.max_iters, done=runner.iter)

    def after_losses(self, runner: Runner, steps: Sequence[Step]) -> None:
        self._losses.extend(step.figures["loss"] for step in steps)
        for step in steps:
            self._totals.update({k: abs(v) for k, v in step.figures.items() if "loss" in k})

    @master_only
    def after_train(self, runner: Runner) -> None:
        idle = [name for name, total in self._totals.items() if not total]
        if idle and len(self._losses) == self._losses.maxlen:  # a few steps can have no target
            log.warning(
                f"{some_of(idle)} stayed at 0 in every step, and so taught the model nothing. Do "
                "the dataset and the pipeline give the targets for that?"
            )

    @master_only
    def after_train_iter(self, runner: Runner, **step: Any) -> None:
        self._advance(f"loss {fmean(self._losses):.3f}" if self._losses else "")

    @master_only
    def before_val(self, runner: Runner) -> None:
        self.close()
        self._bar = Progress("Validating", len(runner.val_dataloader.sampler))

    @master_only
    def after_val_iter(self, runner: Runner, outputs: Sequence[Any], **step: Any) -> None:
        for _ in outputs:
            self._advance()

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: Mapping[str, Any]) -> None:
        self.close()
        rates = [f"{k.rpartition('/')[0]} {v:.2f}%" for k, v in metrics.items() if "/mr_" in k]
        if rates and self._losses and runner.iter < runner.max_iters:
            log.info("MR at iteration %d: %s", runner.iter, ", ".join(rates))

    def close(self) -> None:
        if self._bar:
            self._bar.close()
        self._bar = None

    def _advance(self, note: str = "") -> None:
        assert self._bar
        self._bar.advance(note)


@HOOKS.register_module()
class ValidationHook(Hook):
    """Has all processes score the model that is saved, and warns of the caps that it reached."""

    def before_val(self, runner: Any) -> None:
        for buffer in runner.model.buffers():  # batch norms drift apart in training
            broadcast(buffer)
        self._watch = CapWatch(unwrapped(runner), runner.cfg.model)
        self._reached: dict[object, list[str]] = {}  # by image, as some are seen twice

    def after_val_iter(self, runner: Runner, outputs: Sequence[Any], **step: Any) -> None:
        images = (sample.get("img_path") for sample in outputs)
        self._reached.update(zip(images, self._watch.reached(outputs), strict=True))

    def after_val(self, runner: Runner) -> None:
        self._watch.close()
        warn_of_caps(ChainMap(*all_gather_object(self._reached)).values())

    before_test, after_test_iter, after_test = before_val, after_val_iter, after_val


@HOOKS.register_module()
class PrecisionHook(Hook):
    """Runs the model in the config's top-level `precision`: see `accelerate`."""

    priority = "HIGHEST"

    def before_run(self, runner: Any) -> None:
        model = unwrapped(runner)
        if "forward" not in vars(model):  # a runner can be run again
            precision = runner.cfg.get("precision", "full")
            self._dtype = accelerate(model, precision, sees_mosaics(runner.cfg))
        if self._dtype == torch.float16 and hasattr(runner.optim_wrapper, "scale_the_loss"):
            runner.optim_wrapper.scale_the_loss()


@HOOKS.register_module()
class IgnoreRegionsHook(Hook):
    """Gives mmdet's detectors the rule on ignore regions, and refuses a model that breaks it."""

    def before_run(self, runner: Any) -> None:
        honour_ignore_regions(unwrapped(runner))

    def before_train(self, runner: Any) -> None:
        if not runner.iter:
            require_ignoring(unwrapped(runner), runner.train_dataloader.dataset)


def unwrapped(runner: Any) -> Any:
    """The detector, without the wrapper that several processes put round it."""
    return getattr(runner.model, "module", runner.model)
