"""MATLAB files from before version 7.3: CityPersons' `.mat` and Caltech's `.vbb`."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from widerperson.data import limits
from widerperson.data.parsing.text import check_size
from widerperson.errors import InputError


@contextmanager
def matlab_variables(path: Path, expected: str) -> Iterator[dict[str, Any]]:
    """The file's variables. If the block trips on their shape, the file is not `expected`."""
    from scipy.io.matlab import MatReadError, loadmat  # slow to import

    check_size(path.stat().st_size, limits.MAX_MATLAB_BYTES, path)
    wrong_shape = (AttributeError, LookupError, TypeError, ValueError)
    unreadable = (MatReadError, MemoryError, NotImplementedError, OSError, zlib.error)
    try:
        with path.open("rb") as file:
            variables = loadmat(file)
        yield {name: value for name, value in variables.items() if not name.startswith("__")}
    except (*wrong_shape, *unreadable) as error:
        raise InputError(
            f"{path}: is damaged, or is not {expected} ({type(error).__name__}: {error})."
        ) from None
