"""Where a run's messages go: all to its log file, and warnings to the console too."""

import logging
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.logging import MMLogger

from rawlight.writing import NO_ROOM

log = logging.getLogger(__name__)

# mmengine says these of every run, or of a config that is right.
_ROUTINE = (
    '"FileClient" will be deprecated',
    '"HardDiskBackend" is the alias',
    "The prefix is not set in metric",
    "Failed to search registry with scope",
    "is skipped since its requires_grad",
    "is skipped since bypass_duplicate",
    "`resume_param_scheduler` is True but",
)


class _ToConsole(logging.Handler):
    """Passes each of mmengine's warnings on, once, as one of the package's."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = textwrap.shorten(record.getMessage(), 400, placeholder=" ... (see the log file)")
        if message not in self._seen and not any(each in message for each in _ROUTINE):
            self._seen.add(message)
            log.log(record.levelno, "%s", message)


class _LogFile(logging.FileHandler):
    """A full disk stops the run with one error, where `logging` prints a traceback a line."""

    def handleError(self, record: logging.LogRecord) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise OSError(error.errno, error.strerror, self.baseFilename) from None
        super().handleError(record)


def redirect(logger: MMLogger) -> MMLogger:
    """Replace the handlers of a run's new logger."""
    console, *files = logger.handlers
    logger.handlers = [_ToConsole(max(console.level, logging.WARNING))]
    for file in files:
        logger.addHandler(own := _LogFile(file.baseFilename, encoding="utf-8"))
        own.setFormatter(file.formatter)
        own.setLevel(file.level)
        own.filters = [*file.filters, lambda record: record.name != log.name]
        file.close()
    return logger


@contextmanager
def copied_to(logger: MMLogger) -> Iterator[None]:
    """Copy the package's messages to a run's log file."""
    package = logging.getLogger("widerperson")
    handlers = package.handlers
    # Any handler silences the one that shows warnings in a program with no logging set up.
    fallback = [] if package.hasHandlers() else [logging.lastResort]
    package.handlers = [*handlers, *filter(None, fallback), *logger.handlers[1:]]
    try:
        yield
    finally:
        package.handlers = handlers
