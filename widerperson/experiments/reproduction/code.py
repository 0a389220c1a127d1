"""Hashes of the code that a result rests on. Comments, docstrings and layout do not count."""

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

import mmdet.registry
from mmengine.config import Config
from mmengine.registry import Registry

from widerperson.plugin.upstream.registries import nested_dicts

TRAINING = ("widerperson.plugin", "widerperson.data", "rawlight", "mmdet", "mmcv", "mmengine")
SCORING = ("widerperson.evaluation",)
STUDIES = (*TRAINING, "widerperson.experiments.light", "widerperson.experiments.detector")
_KNOWN = ("widerperson", "rawlight", "mmdet", "mmcv", "mmengine", "torch", "torchvision")


def of_packages(names: Iterable[str]) -> str:
    return _digest(map(_of_package, names))


def of_own_parts(config: Config) -> str:
    """Of the user's modules that the config imports or builds from, and what those import."""
    imported = (config.get("custom_imports") or {}).get("imports") or []
    classes = [each for each in _classes_in(config) if not _is_known(each.__module__)]
    waiting = [imported] if isinstance(imported, str) else list(imported)
    waiting += [each.__module__ for each in classes]
    packages, sources = {name.partition(".")[0] for name in waiting}, {}
    while waiting:
        module = sys.modules.get(name := waiting.pop())
        if name in sources or _is_known(name) or not module or not (file := _file_of(module)):
            continue
        if name.partition(".")[0] in packages or not _is_installed(file):
            sources[name] = _essence(source := file.read_bytes())
            waiting += _imports(source, module)
    for each in (each for each in classes if each.__module__ not in sources):  # as in a notebook
        for name, function in inspect.getmembers(each, inspect.isfunction):
            with suppress(OSError):
                sources[f"{each.__name__}.{name}"] = inspect.getsource(function)
    return _digest(sorted(sources.values()))


@cache
def _of_package(name: str) -> str:
    spec = find_spec(name)
    assert spec
    assert spec.origin
    origin = Path(spec.origin)
    files = sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]
    if name.startswith("mm"):  # too large to parse
        return _digest(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)
    return _digest(_essence(file.read_bytes()) for file in files)


def _classes_in(config: Config) -> Iterator[type]:
    registries = [each for each in vars(mmdet.registry).values() if isinstance(each, Registry)]
    for kind in (part["type"] for part in nested_dicts(config.to_dict()) if "type" in part):
        name = kind.rpartition(".")[2] if isinstance(kind, str) else ""
        for found in (kind, *(each.module_dict.get(name) for each in registries)):
            yield from found.__mro__ if isinstance(found, type) else ()


def _imports(source: bytes, module: ModuleType) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package, which never ran
                base = resolve_name("." * node.level + (node.module or ""), module.__package__)
                yield from (base, *(f"{base}.{each.name}" for each in node.names))


def _essence(source: bytes) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = (line for line in body if not _is_docstring(line))
    return ast.unparse(tree)


def _is_docstring(line: ast.AST) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def _is_known(module: str) -> bool:
    return module.partition(".")[0] in (*_KNOWN, *sys.stdlib_module_names)


def _file_of(module: ModuleType) -> Path | None:
    path = Path(getattr(module, "__file__", None) or "")
    return path if path.suffix == ".py" and path.is_file() else None


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
