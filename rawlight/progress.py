"""Progress with time left, on standard error: a bar in a terminal, occasional lines elsewhere."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import timedelta
from time import monotonic
from typing import TypeVar

from rich.console import Console

T = TypeVar("T")

SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_DRAWS = 15, 0.1
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


class Progress:
    """Counts steps up to `total`. Silent unless `log` is at the INFO level."""

    log = logging.getLogger(__name__)

    def __init__(self, title: str, total: int, done: int = 0) -> None:
        from rich import progress  # slow to import, and scoring shows none

        self._title, self._total = title, total
        self._done = self._done_at_start = done
        self._started = self._last_line = monotonic()
        self._shown, self._is_bar = self.log.isEnabledFor(logging.INFO), console.is_terminal
        self._bar = progress.Progress(
            progress.TextColumn(title, markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=total, completed=done)
        if self._shown and self._is_bar:
            self._bar.start()

    def advance(self, note: str = "") -> None:
        self._done += 1
        pause_seconds = _SECONDS_BETWEEN_DRAWS if self._is_bar else SECONDS_BETWEEN_LINES
        if not self._shown or (now := monotonic()) - self._last_line < pause_seconds:
            return
        self._total, self._last_line = max(self._total, self._done), now  # it may be an estimate
        seconds_per_step = (now - self._started) / (self._done - self._done_at_start)
        left = timedelta(seconds=round(seconds_per_step * (self._total - self._done)))
        status = f"{self._done:,}/{self._total:,}  {left} left  {note}".rstrip()
        if self._is_bar:
            self._bar.update(self._task, completed=self._done, description=status)
        else:
            print(self._title, status, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    @classmethod
    def track(cls, items: Iterable[T], title: str, total: int) -> Iterator[T]:
        """Yield `items`, with progress shown."""
        with closing(cls(title, total)) as shown:
            for item in items:
                yield item
                shown.advance()


def printable(text: str) -> str:
    """Without line breaks, terminal escapes or bytes that are no character."""
    return "".join(character if character.isprintable() else " " for character in text)
