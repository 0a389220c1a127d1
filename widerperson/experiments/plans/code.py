"""Hashes of the code that a result rests on. Comments, layout and messages do not count."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import mmdet.registry
from mmengine.registry import Registry

from widerperson.plugin.upstream.registries import nested_dicts

# Of our modules, those that compute. What the readers give is hashed as data instead.
_OURS = (
    *("widerperson.plugin", "widerperson.evaluation.overlap", "widerperson.data.images.decoding"),
    *("widerperson.data.raw", "rawlight"),
)
_FRAMEWORK = ("mmdet", "mmcv", "mmengine")
_UNDER_ALL = ("widerperson.plugin.upstream", "widerperson.plugin.runner.runner")


def of_parts(settings: Any, imported: Iterable[str] = ()) -> str:
    """Of the classes that a piece of config names, and of the user's `imported` modules.

    That is each one's module, with whatever it imports or names in turn, and mmdet as a whole.
    """
    classes = classes_in(settings)
    waiting = [*_UNDER_ALL, *imported, *(each.__module__ for each in classes)]
    packages = {name.partition(".")[0] for name in waiting} - {"torch", "torchvision"}
    sources: dict[str, str] = {}
    while waiting:
        if (name := waiting.pop()) not in sources:
            file = _source_file(name, packages)
            sources[name], nodes = _essence(file.read_bytes() if file else b"")
            waiting += _modules_used(nodes, name, file) if file else ()
    for each in classes:
        if each.__module__ == "__main__" and not sources["__main__"]:  # as in a notebook
            for name, function in inspect.getmembers(each, inspect.isfunction):
                with suppress(OSError):
                    sources[f"{each.__name__}.{name}"] = inspect.getsource(function)
    return _digest([*sorted(filter(None, sources.values())), of_packages(_FRAMEWORK)])


def classes_in(settings: Any) -> list[type]:
    types = (part["type"] for part in nested_dicts(settings) if "type" in part)
    return [each for kind in types for each in _classes_named(kind)]


def of_packages(names: Iterable[str]) -> str:
    return _digest(map(_of_package, names))


@cache
def _of_package(name: str) -> str:
    spec = find_spec(name)
    assert spec
    assert spec.origin
    origin = Path(spec.origin)
    files = sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]
    if name in _FRAMEWORK:  # too large to parse
        return _digest(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)
    return _digest(_essence(file.read_bytes())[0] for file in files)


def _source_file(module: str, packages: set[str]) -> Path | None:
    """None for a library's module, unless the config builds from that package.

    Nothing is imported: a function may import a module that has not run yet.
    """
    top, *inner = module.split(".")
    is_ours = top in ("widerperson", "rawlight")
    if top in (*sys.stdlib_module_names, *_FRAMEWORK) or (is_ours and not module.startswith(_OURS)):
        return None
    places = [getattr(sys.modules.get(module), "__file__", None)]
    with suppress(ValueError):  # for a module that was not imported from a file
        spec = None if places[0] else find_spec(top)
        places += [spec.origin] if spec and not inner else []
        for folder in (spec and spec.submodule_search_locations) or ():
            path = Path(folder, *inner)
            places += [f"{path}.py", path / "__init__.py"]
    files = (Path(place) for place in places if place)
    file = next((each for each in files if each.suffix == ".py" and each.is_file()), None)
    is_installed = file and not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return None if is_installed and not (is_ours or top in packages) else file


def _classes_named(kind: object) -> Iterator[type]:
    """With their bases."""
    name = kind.rpartition(".")[2] if isinstance(kind, str) else ""
    for found in (kind, *(each.module_dict.get(name) for each in _registries())):
        yield from found.__mro__ if isinstance(found, type) else ()


@cache
def _registries() -> list[Registry]:
    own = [each for each in vars(mmdet.registry).values() if isinstance(each, Registry)]
    return [*own, *filter(None, (each.parent for each in own))]


def _modules_used(nodes: list[ast.AST], module: str, file: Path) -> Iterator[str]:
    """Those that it imports from, and those of the registered parts that it names."""
    if module == "widerperson.plugin":  # which imports all its parts, used or not
        return
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in nodes:
        if isinstance(node, ast.Constant) and str(node.value).isidentifier():
            yield from (each.__module__ for each in _classes_named(node.value))
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package, which never ran
                base = resolve_name("." * node.level + (node.module or ""), package)
                for each in node.names:
                    yield from _modules_of(base, each.name)


def _modules_of(base: str, name: str) -> list[str]:
    """For `from base import name`. In our own code, only the module that defines it counts."""
    if not base.startswith("widerperson."):
        return [base, f"{base}.{name}"]
    found = getattr(sys.modules.get(base), name, None)
    is_defined = inspect.isclass(found) or inspect.isfunction(found)
    if inspect.ismodule(found):
        return [found.__name__]
    return [found.__module__] if is_defined else [base, f"{base}.{name}"]


class _WithoutWords(ast.NodeTransformer):
    def visit_Expr(self, line: ast.Expr) -> ast.AST | None:
        is_logging = ast.unparse(line).startswith(("log.", "logger.", "logging."))
        return None if isinstance(line.value, ast.Constant) or is_logging else line

    def visit_Raise(self, line: ast.Raise) -> ast.AST:
        return ast.Raise()


@cache
def _essence(source: bytes) -> tuple[str, list[ast.AST]]:
    """What it computes, and the nodes by which it may use other modules."""
    tree = _WithoutWords().visit(ast.parse(source))
    kinds = (ast.Import, ast.ImportFrom, ast.Constant)
    return ast.unparse(tree), [node for node in ast.walk(tree) if isinstance(node, kinds)]


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
