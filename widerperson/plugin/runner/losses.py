"""Reading the losses only when they are logged, and stopping at one that is not finite."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook, LoggerHook, RuntimeInfoHook
from torch import Tensor

from widerperson.errors import TrainingError, some_of


@dataclass(frozen=True)
class Step:
    number: int  # from 1
    rate: float
    images: list[Any]  # their paths
    figures: dict[str, Any]  # by name, such as `loss`


def is_free_to_read(value: Tensor) -> bool:
    return value.device.type == "cpu"


@HOOKS.register_module()
class LossHook(RuntimeInfoHook):
    """mmengine's hook, which here keeps each step's figures on the device until they are needed.

    Other hooks get them as numbers, through their method `after_losses(runner, steps)`.
    """

    def __init__(self) -> None:
        self._unread: list[Step] = []
        self._interval = 1

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        loggers = (hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook))
        self._interval = min(loggers, default=20)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        """mmengine logs the first group's rate, which is 0 for a frozen backbone."""
        runner.message_hub.update_info("iter", runner.iter)
        for name, rates in runner.optim_wrapper.get_lr().items():
            runner.message_hub.update_scalar(f"train/{name}", next(filter(None, rates), 0.0))

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: Any) -> None:
        figures = {name: torch.as_tensor(value).detach() for name, value in outputs.items()}
        norms = getattr(runner.optim_wrapper, "gradient_norms", {})
        self._unread.append(_step(runner, data_batch, figures | norms))
        is_logged = (batch_idx + 1) % self._interval == 0 or self.is_last_train_iter(runner)
        if is_logged or runner.iter == 0 or is_free_to_read(figures["loss"]):
            self.read(runner)

    def after_train_epoch(self, runner: Any) -> None:
        self.read(runner)

    def before_val(self, runner: Any) -> None:
        self.read(runner)
        super().before_val(runner)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.read(runner)

    def read(self, runner: Any) -> None:
        """Bring all the figures that are unread from the device at once, and hand them on."""
        steps, self._unread = self._unread, []
        if not steps:
            return
        device = steps[0].figures["loss"].device
        values = [each.to(device).float().mean() for s in steps for each in s.figures.values()]
        numbers = iter(torch.stack(values).tolist())
        for step in steps:
            for name in step.figures:
                step.figures[name] = next(numbers)
                runner.message_hub.update_scalar(f"train/{name}", step.figures[name])
        runner.call_hook("after_losses", steps=steps)


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Stops at a loss that is NaN or infinite, and before such weights can be saved.

    Beside a `LossHook` it never waits for the device. Alone, it reads each step's loss.
    """

    priority = "HIGH"

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: Any) -> None:
        if not any(isinstance(hook, LossHook) for hook in runner.hooks):
            figures = {name: torch.as_tensor(value).sum().item() for name, value in outputs.items()}
            self.after_losses(runner, [_step(runner, data_batch, figures)])

    def after_losses(self, runner: Any, steps: Sequence[Step]) -> None:
        for step in steps:
            if not math.isfinite(step.figures["loss"]):
                broken = [name for name, value in step.figures.items() if not math.isfinite(value)]
                terms = ", ".join(name for name in broken if "loss" in name and name != "loss")
                what = f"the loss ({terms}) on {some_of(step.images)}"
                raise _diverged(what, step.number, step.rate)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if not all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values()):
            raise _diverged("the weights", runner.iter + 1, _learning_rate(runner))


def _step(runner: Any, batch: Any, figures: dict[str, Any]) -> Step:
    images = [sample.get("img_path") for sample in batch["data_samples"]]
    return Step(runner.iter + 1, _learning_rate(runner), images, figures)


def _learning_rate(runner: Any) -> float:
    return next(iter(runner.optim_wrapper.get_lr().values()))[0]


def _diverged(what: str, iteration: int, rate: float) -> TrainingError:
    return TrainingError(
        f"Training diverged at iteration {iteration}, with a learning rate of {rate:g}: "
        f"{what} became NaN or infinite. Try a longer warm-up, or --cfg-options with a lower "
        "optim_wrapper.optimizer.lr or precision=full."
    )
