"""The heavy libraries that only some commands need."""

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
