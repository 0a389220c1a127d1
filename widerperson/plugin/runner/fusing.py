"""An optimiser's whole step as a few kernels, with no wait for the device."""

from collections.abc import Mapping
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS

_GradScaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)  # moved in torch 2.3


@OPTIM_WRAPPERS.register_module()
class PedestrianOptimWrapper(AmpOptimWrapper):
    """Scales the loss only once it is told to, and leaves autocast to the model.

    mmengine's would put the whole step under autocast, scores and NMS included. It would also
    compute the gradients of weights with an `lr_mult` of 0, which are frozen here.
    """

    optim_context = OptimWrapper.optim_context

    def __init__(self, loss_scale: object = "dynamic", **settings: Any) -> None:
        """`loss_scale` is what mmdet's `--amp` adds. The scale is always dynamic."""
        OptimWrapper.__init__(self, **settings)
        self.loss_scaler, self._scale_update_param = _GradScaler(enabled=False), None
        self.gradient_norms: dict[str, torch.Tensor] = {}  # of the last step, by the log's name
        for group in self.optimizer.param_groups:
            for weights in group["params"] if group.get("lr_mult") == 0 else ():
                weights.requires_grad_(False)

    def scale_the_loss(self) -> None:
        """For float16, in which small gradients are 0."""
        self.loss_scaler = _GradScaler()

    def initialize_count_status(self, *args: Any) -> None:
        """The runner's last call before the first step, when any state has been loaded."""
        super().initialize_count_status(*args)
        prepare_fused_step(self.optimizer)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A run with no scaling has no scale to go on from."""
        super().load_state_dict({k: v for k, v in state_dict.items() if v or k != "loss_scaler"})

    def _clip_grad(self) -> None:
        """As mmengine's does, but that reads the norm at once."""
        weights = [each for group in self.optimizer.param_groups for each in group["params"]]
        norm = self.clip_func(weights, **self.clip_grad_kwargs)
        self.gradient_norms = {} if norm is None else {self.grad_name: norm}


def fused(optimizer: Mapping[str, Any], device: str) -> dict[str, Any]:
    """An optimiser's settings, with its whole step as one kernel where torch has that."""
    is_there = torch.__version__ >= "2.4" and device in ("cpu", "cuda")
    is_open = not {"fused", "foreach", "differentiable", "dampening"} & optimizer.keys()
    suits = is_there and is_open and optimizer.get("type") in ("SGD", "Adam", "AdamW", "MuonAdamW")
    return {**optimizer, "fused": True} if suits else dict(optimizer)


def prepare_fused_step(optimizer: torch.optim.Optimizer) -> None:
    """Give the optimiser's state the form that a fused step takes for granted.

    Fused SGD leaves its momentum uninitialised if loss scaling skips the first step, so that starts
    from zeros, which gives the same steps. A fused step also sees memory, and not shapes, and a
    checkpoint from another device or precision has another layout.
    """
    if optimizer.defaults.get("fused"):
        _step_like_groups_together(optimizer)
    for group in optimizer.param_groups if isinstance(optimizer, torch.optim.SGD) else ():
        if group.get("fused") and group["momentum"] and not group["dampening"]:
            for weights in (each for each in group["params"] if each.requires_grad):
                if optimizer.state[weights].get("momentum_buffer") is None:
                    optimizer.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
    for weights, state in optimizer.state.items():
        for name, value in state.items():
            if isinstance(value, torch.Tensor) and value.ndim and value.shape == weights.shape:
                state[name] = torch.empty_like(weights).copy_(value)


def _step_like_groups_together(optimizer: torch.optim.Optimizer) -> None:
    """With `paramwise_cfg`, mmengine makes a group of each weight, and each group is a kernel.

    They are joined only during the step, so schedules and checkpoints still have mmengine's.
    """
    own: list[dict[str, Any]] = []

    def join(*_: object) -> None:
        if own:  # torch calls the hooks again for a base class's step
            return
        own[:], joined = optimizer.param_groups, dict[str, dict[str, Any]]()
        for group in own:
            settings = {key: value for key, value in group.items() if key != "params"}
            joined.setdefault(repr(settings), {**settings, "params": []})["params"] += group[
                "params"
            ]
        optimizer.param_groups = list(joined.values())

    def part(*_: object) -> None:
        optimizer.param_groups = own.copy() or optimizer.param_groups
        own.clear()

    optimizer.register_step_pre_hook(join)
    optimizer.register_step_post_hook(part)
