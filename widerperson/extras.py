"""The heavy libraries that only some commands need, and loading them quickly."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from widerperson.errors import SetupError


def import_extra(module: str, extra: str) -> Any:
    """Import a module that the package's `extra` installs, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"This needs {error.name or module}, which is not installed. Run "
            f"`pip install 'widerperson[{extra}]'`, or in a checkout, `pip install '.[{extra}]'`."
        ) from error


@contextmanager
def hidden(module: str) -> Iterator[None]:
    """Meanwhile it seems not to be installed, unless the program has imported it already."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]


@contextmanager
def without_collecting() -> Iterator[None]:
    """For work that makes a million objects and no garbage, which Python would keep looking for."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
