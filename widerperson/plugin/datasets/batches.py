"""Batches for testing, in which no image is padded more than it would be alone."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_MOST_PIXELS = 4 * 1400 * 800  # in a batch, which bounds its memory


def usual_batch_size(device_type: str) -> int:
    """On a CPU, a larger batch only falls out of the cache."""
    return 8 if device_type == "cuda" else 1


def like_batches(
    items: Iterable[T], shapes: Iterable[tuple[int, int]], size: int
) -> Iterator[list[T]]:
    """Lists of up to `size` items of one shape.

    >>> list(like_batches("abcd", [(4, 3), (3, 4), (4, 3), (4, 3)], 2))
    [['a', 'c'], ['b'], ['d']]
    """
    waiting: dict[Hashable, list[T]] = {}
    for item, shape in zip(items, shapes, strict=True):
        (batch := waiting.setdefault(shape, [])).append(item)
        if len(batch) == size or (len(batch) + 1) * shape[0] * shape[1] > _MOST_PIXELS:
            yield waiting.pop(shape)
    yield from waiting.values()


def padded(size: Sequence[int], divisor: int) -> tuple[int, int]:
    first, second = (-(-side // divisor) * divisor for side in size)
    return first, second
