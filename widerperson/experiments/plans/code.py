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
from types import ModuleType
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
_KERNELS = "widerperson.plugin.upstream.kernels"  # which stand in for mmcv's, under its names


def of_parts(settings: Any, imported: Iterable[str] = ()) -> str:
    """Of the classes that a piece of config names, and of the user's `imported` modules.

    That is each one's module, with whatever it imports or names in turn, and mmdet as a whole.
    """
    types = (part["type"] for part in nested_dicts(settings) if "type" in part)
    classes = [each for kind in types for each in _classes_named(kind)]
    waiting = [_KERNELS, *imported, *(each.__module__ for each in classes)]
    packages = {name.partition(".")[0] for name in waiting} - {"torch", "torchvision", *_FRAMEWORK}
    sources: dict[str, str] = {}
    while waiting:
        module = sys.modules.get(name := waiting.pop())
        if name not in sources and module and (file := _source_file(module, packages)):
            sources[name], nodes = _essence(file.read_bytes())
            waiting += _modules_used(nodes, module)
    for each in classes:
        if each.__module__ == "__main__" and "__main__" not in sources:  # as in a notebook
            for name, function in inspect.getmembers(each, inspect.isfunction):
                with suppress(OSError):
                    sources[f"{each.__name__}.{name}"] = inspect.getsource(function)
    return _digest([*sorted(sources.values()), of_packages(_FRAMEWORK)])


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


def _source_file(module: ModuleType, packages: set[str]) -> Path | None:
    """None for a library's module, unless the config builds from that package."""
    file, top = Path(getattr(module, "__file__", None) or ""), module.__name__.partition(".")[0]
    if file.suffix != ".py" or not file.is_file() or top in (*sys.stdlib_module_names, *_FRAMEWORK):
        return None
    if top in ("widerperson", "rawlight"):
        return file if module.__name__.startswith(_OURS) else None
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return file if top in packages or not is_installed else None


def _classes_named(kind: object) -> Iterator[type]:
    """With their bases."""
    name = kind.rpartition(".")[2] if isinstance(kind, str) else ""
    for found in (kind, *(each.module_dict.get(name) for each in _registries())):
        yield from found.__mro__ if isinstance(found, type) else ()


@cache
def _registries() -> list[Registry]:
    own = [each for each in vars(mmdet.registry).values() if isinstance(each, Registry)]
    return [*own, *filter(None, (each.parent for each in own))]


def _modules_used(nodes: list[ast.AST], module: ModuleType) -> Iterator[str]:
    """Those that define what it imports, and the registered parts that it names."""
    if module.__name__ == "widerperson.plugin":  # which imports all its parts, used or not
        return
    for node in nodes:
        if isinstance(node, ast.Constant) and str(node.value).isidentifier():
            yield from (each.__module__ for each in _classes_named(node.value))
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package, which never ran
                base = resolve_name("." * node.level + (node.module or ""), module.__package__)
                for each in node.names:
                    found = getattr(sys.modules.get(base), "__dict__", {}).get(each.name)
                    yield getattr(inspect.getmodule(found), "__name__", base)
                    if not (base.startswith("widerperson.") and inspect.ismodule(found)):
                        yield base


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
