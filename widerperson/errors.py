"""The package's own errors. The command line prints these as one message, with no traceback."""

from collections.abc import Collection
from itertools import islice

from rawlight.errors import InputError
from rawlight.errors import UserError as WiderPersonError

__all__ = ["InputError", "SetupError", "TrainingError", "WiderPersonError", "some_of"]


class SetupError(WiderPersonError):
    """The installation lacks something. The message names the fix."""


class TrainingError(WiderPersonError):
    """Training cannot go on."""


def some_of(items: Collection[object], shown: int = 3) -> str:
    """The first few items, for a message.

    >>> some_of(range(5))
    '0, 1, 2 and 2 more'
    """
    listed = ", ".join(map(str, islice(items, shown)))
    return listed if len(items) <= shown else f"{listed} and {len(items) - shown:,} more"
