"""Bounding what all threads decode at once, so that memory does not grow with the cores."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_WORTH_RETURNING_PX = 4_000_000


class PixelBudget:
    def __init__(self, pixels: int) -> None:
        self._total = self._free = pixels
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        """Waits for room. A picture larger than the whole budget is decoded alone."""
        share = min(pixels, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= share)
            self._free -= share
        try:
            yield
        finally:
            if pixels >= _WORTH_RETURNING_PX:
                _return_freed_memory()
            with self._changed:
                self._free += share
                self._changed.notify_all()


def _return_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread, so each would keep a whole picture."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
