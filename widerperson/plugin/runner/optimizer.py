"""The optimiser with which new layers learn in a few hundred steps."""

from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 5  # Jordan's Newton-Schulz iteration
_STEP_RMS = 0.4  # times the rate: twice AdamW's usual step
_FEWEST_ROWS = 9  # a layer with fewer outputs is a predictor, for which AdamW is better


def orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly `U @ V.T` of its SVD: the same directions, with singular values from 0.7 to 1.2."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for the weight matrices of hidden layers, and AdamW for the rest.

    Muon steps equally far in every direction of a matrix, where AdamW spends a short training on
    the few strongest. It costs the cube of a layer's width, so a config gives wide layers to AdamW
    with `muon=False` in `paramwise_cfg.custom_keys`. torch's own Muon takes no convolutions, and
    timm's has no fused AdamW, and needs bfloat16, which many CPUs only emulate.
    """

    def __init__(self, params: Any, **settings: Any) -> None:
        super().__init__(params, **settings)
        self._step_supports_amp_scaling = False  # so the scaler unscales, and skips a bad step

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"] if group.get("muon", True) else ():
                if weights.grad is not None and weights.ndim > 1 and len(weights) >= _FEWEST_ROWS:
                    self._muon_step(weights, weights.grad, group["lr"], group["weight_decay"])
                    weights.grad = None  # so that AdamW passes it by
        super().step()

    def _muon_step(self, weights: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[weights]
        if not state:  # AdamW's `load_state_dict` wants a step in every state
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weights))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM).flatten(1))
        length = rate * _STEP_RMS * max(direction.shape) ** 0.5
        weights.mul_(1 - rate * decay).sub_(direction.reshape(weights.shape), alpha=length)
