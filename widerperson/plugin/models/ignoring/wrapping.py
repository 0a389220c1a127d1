"""Adding to the methods of mmdet's classes, and leaving negatives out of their losses."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from torch import Tensor, nn

_SURELY_BACKGROUND = -100.0  # a logit whose loss as a negative is 0

Stock = Callable[[], Any]


def wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Have a method call `wrapper(self, stock, **arguments)`, in which `stock()` is its own call.

    The method as it was stays at `__wrapped__`.
    """
    method = getattr(owner, name)
    signature = inspect.signature(method)

    @wraps(method)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        return wrapper(arguments.pop("self"), lambda: method(*args, **kwargs), **arguments)

    setattr(owner, name, wrapped)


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
