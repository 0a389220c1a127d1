"""Importing a user's own modules, which register their formats, protocols and parts of models."""

import filecmp
import sys
from collections.abc import Iterable
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path

from widerperson.errors import InputError
from widerperson.files import StrPath


def import_user_modules(names: Iterable[str], config: StrPath | None = None) -> None:
    """Import each from beside the config, from the current folder, or from wherever Python looks.

    A name may also be the path of a `.py` file.
    """
    beside = [Path(config).expanduser().parent] if config else []
    for name in names:
        file, folders = Path(name).expanduser(), [*beside, Path()]
        if file.suffix == ".py":
            name, folders = file.stem, [file.parent]
        places = list(dict.fromkeys(str(folder.absolute()) for folder in folders))
        invalidate_caches()
        top = name.partition(".")[0]
        _require_no_namesake(top, places[0] if beside or file.suffix == ".py" else None)
        found = [p for p in places if top not in sys.modules and PathFinder.find_spec(top, [p])]
        # It stays there, for the module's own later imports and for the data loader's processes.
        sys.path[:0] = [each for each in found[:1] if each not in sys.path]
        try:
            import_module(name)
        except ImportError as error:
            where = "" if found else f" It is not in {' or '.join(places)}: --import its file."
            raise InputError(f"The module {name} cannot be imported: {error}.{where}") from error


def _require_no_namesake(name: str, folder: str | None) -> None:
    """Python has one module of a name, so the first of two would stand in for the second."""
    loaded, wanted = getattr(sys.modules.get(name), "__file__", None), Path(f"{folder}/{name}.py")
    if loaded and Path(loaded).is_file() and wanted.is_file() and not filecmp.cmp(loaded, wanted):
        raise InputError(f"{wanted}: cannot be imported beside {loaded}. Rename one of the two.")
