"""Leaving negatives out of a loss of mmdet's that is given no weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

_SURELY_BACKGROUND = -100.0  # a logit whose loss as a negative is 0


@contextmanager
def negatives_left_out(loss: nn.Module, is_covered: Tensor) -> Iterator[None]:
    """Meanwhile, negatives that `is_covered` marks add nothing to this sigmoid loss.

    Args:
        loss: takes logits of (rows, classes), and either labels, in which background comes after
            the classes, or a target for each logit.
        is_covered: a flag for each row of all the coming calls, in their order.
    """
    waiting = is_covered.flatten()

    def silence(_: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        nonlocal waiting
        logits, target, *others = arguments
        labels = target[0] if isinstance(target, tuple) else target  # with IoUs, for quality losses
        is_negative = labels == logits.shape[1] if labels.ndim == 1 else ~labels.any(dim=1)
        is_left_out, waiting = is_negative & waiting[: len(logits)], waiting[len(logits) :]
        return logits.masked_fill(is_left_out[:, None], _SURELY_BACKGROUND), target, *others

    with loss.register_forward_pre_hook(silence):
        yield
