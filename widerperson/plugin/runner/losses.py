"""Reading the losses only when they are logged, since each reading waits for the device."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from mmengine.hooks import LoggerHook, RuntimeInfoHook
from mmengine.optim import OptimWrapper
from torch import Tensor


@dataclass(frozen=True)
class Step:
    number: int  # from 1
    rate: float
    images: list[Any]  # their paths
    figures: dict[str, Any]  # by name, such as `loss`


def is_free_to_read(value: Tensor) -> bool:
    return value.device.type == "cpu"


class LossHook(RuntimeInfoHook):
    """mmengine's hook, which here keeps each step's figures on the device until they are needed.

    Other hooks get them as numbers, through their method `after_losses(runner, steps)`.
    """

    def __init__(self) -> None:
        self._unread: list[Step] = []
        self._gradient_norms: dict[str, Tensor] = {}
        self._interval = 1

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        loggers = (hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook))
        self._interval = min(loggers, default=20)
        if isinstance(optimiser := runner.optim_wrapper, OptimWrapper):
            optimiser._clip_grad = partial(self._clip_gradients, optimiser)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: Any) -> None:
        figures = {name: torch.as_tensor(value).detach() for name, value in outputs.items()}
        images = [sample.get("img_path") for sample in data_batch["data_samples"]]
        step = Step(runner.iter + 1, learning_rate(runner), images, figures | self._gradient_norms)
        self._unread.append(step)
        self._gradient_norms = {}
        is_logged = (batch_idx + 1) % self._interval == 0 or self.is_last_train_iter(runner)
        if is_logged or runner.iter == 0 or is_free_to_read(figures["loss"]):
            self.read(runner)

    def after_train_epoch(self, runner: Any) -> None:
        self.read(runner)

    def before_val(self, runner: Any) -> None:
        self.read(runner)
        super().before_val(runner)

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

    def _clip_gradients(self, optimiser: Any) -> None:
        """As mmengine's does, but that reads the norm at once."""
        weights = [each for group in optimiser.optimizer.param_groups for each in group["params"]]
        norm = optimiser.clip_func(weights, **optimiser.clip_grad_kwargs)
        self._gradient_norms = {} if norm is None else {optimiser.grad_name: norm}


def learning_rate(runner: Any) -> float:
    return next(iter(runner.optim_wrapper.get_lr().values()))[0]
