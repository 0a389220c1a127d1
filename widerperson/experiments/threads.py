"""Reading the next few images while a model works on this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 4


def ahead(work: Callable[[T], R], items: Iterable[T], count: int = _MOST_THREADS) -> Iterator[R]:
    """`map`, on threads that stay `count` items ahead. `Executor.map` would hold every result.

    The default is small, as a full RAW frame is 100 MB in floats.
    """
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(min(count, _MOST_THREADS)) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
