"""Reading a plan from YAML. Every refusal names its line."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from widerperson.errors import InputError, some_of
from widerperson.experiments.configs import parse_options
from widerperson.experiments.plans.plan import (
    Data,
    Plan,
    Row,
    blamed_on_line,
    config_or_model,
    titled,
)
from widerperson.files import StrPath
from widerperson.shipped import plan_path
from widerperson.user_modules import import_user_modules

_NOT_IN_A_FILE = ("name", "label", "place", "file")
_ONLY_FOR_TESTING = ("protocol", "subsets", "by", "input_size", "benchmark")


class _Block(dict[str, Any]):
    """A mapping that knows where each of its keys stands."""

    places: dict[str, str]


class _Loader(yaml.SafeLoader):
    def block(self, node: yaml.MappingNode) -> _Block:
        """Keys are text as it is written, so that a row can be named `off` or `0.10`."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                raise InputError(f"{_place(key.start_mark)}: this name is given twice.")
            seen.add(key.value)
        self.flatten_mapping(node)
        block = _Block((key.value, self.construct_object(item, True)) for key, item in node.value)
        block.places = {key.value: _place(key.start_mark) for key, _ in node.value}
        return block


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.block)


def read_plan(name: StrPath) -> Plan:
    """From a file, or by a shipped plan's name."""
    file = own if (own := Path(name).expanduser()).is_file() else plan_path(name)
    try:
        with file.open("rb") as stream:
            top = yaml.load(stream, _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{_place(error.problem_mark)}: is not YAML ({error.problem}).") from None
    except yaml.YAMLError:
        raise InputError(f"{file}: is not text in UTF-8. Save it as that.") from None
    if not isinstance(top, _Block):
        raise InputError(f"{file}, line 1: a plan has settings such as `test:` and `rows:`.")
    settings = _settings(top, Plan, ("rows", "test", "train", "subsets", "by", "imports"))
    for key in ("test", "rows"):
        if not top.get(key):
            raise InputError(f"{top.places.get(key, f'{file}, line 1')}: the plan needs `{key}`.")
    with blamed_on_line(top.places.get("imports", "")):
        import_user_modules(map(str, _listed(top.get("imports"))), file)
    test, train = _test(top), _train(top)
    if not isinstance(top["rows"], _Block):
        raise InputError(f"{top.places['rows']}: expected a label and a colon before each row.")
    rows: list[Row] = []
    for label in top["rows"]:
        rows.append(row := _row(top["rows"], label, settings.get("config"), train))
        _check_names(row, test, [each.label for each in rows[:-1] if not each.model])
    return Plan(file.stem, tuple(rows), test, file=file, **settings)


def _row(rows: _Block, label: str, config: str | None, train: tuple[Data, ...]) -> Row:
    given, place = rows[label], rows.places[label]
    settings: dict[str, Any] = config_or_model(given) if isinstance(given, str) else {}
    if isinstance(given, _Block):
        settings = _settings(given, Row, ("train", "test"))
        settings.update(train=_train(given), test=tuple(map(str, _listed(given.get("test")))))
    elif not (given is None or settings):
        raise InputError(f"{place}: expected a config, a model, or settings such as `config:`.")
    if "model" not in settings:
        settings.update(config=settings.get("config", config), train=settings.get("train") or train)
    elif settings.get("train") or "starts_from" in settings:
        raise InputError(f"{place}: a model is only tested. To train, give a `config`.")
    if not (settings.get("model") or settings.get("config")):
        raise InputError(f"{place}: the row needs a `config` or a `model`.")
    return Row(label, place=place, **settings)


def _check_names(row: Row, test: Iterable[str], trained: list[str]) -> None:
    if unknown := set(row.test) - set(test):
        raise InputError(f"{row.place}: the plan's `test` has no {some_of(unknown)}.")
    if row.starts_from and row.starts_from not in trained:
        raise InputError(f"{row.place}: no trained row above it is named {row.starts_from!r}.")
    if row.paper and len(row.test or list(test)) > 1:
        raise InputError(f"{row.place}: a row with `paper` needs one dataset as its `test`.")


def _test(top: _Block) -> dict[str, Data]:
    given, subsets = top["test"], tuple(map(str, _listed(top.get("subsets"))))
    if isinstance(given, _Block) and "data_root" not in given:
        test = {title: _data(given[title], given.places[title], ["weight"]) for title in given}
    else:
        test = titled([_data(each, top.places["test"], ["weight"]) for each in _listed(given)])
    by = top.get("by") and str(top["by"])
    return {k: replace(d, subsets=d.subsets or subsets, by=d.by or by) for k, d in test.items()}


def _train(block: _Block) -> tuple[Data, ...]:
    datasets = _listed(block.get("train"))
    return tuple(_data(each, block.places["train"], _ONLY_FOR_TESTING) for each in datasets)


def _data(given: object, place: str, unusable: Iterable[str]) -> Data:
    if isinstance(given, str | int):
        return Data(str(given), place=place)
    if not (isinstance(given, _Block) and "data_root" in given):
        raise InputError(f"{place}: expected a dataset's folder, or settings with a `data_root`.")
    return Data(**_settings(given, Data, unusable=unusable), place=given.places["data_root"])


def _settings(
    block: _Block, kind: Any, read_apart: Iterable[str] = (), unusable: Iterable[str] = ()
) -> dict[str, Any]:
    """Those that are fields of `kind`, each checked against its type."""
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    known = sorted({*types, *read_apart} - {*_NOT_IN_A_FILE, *unusable})
    settings = {}
    for key, value in block.items():
        if key not in known:
            guess = "".join(f" Is it {word}?" for word in get_close_matches(key, known, 1))
            advice = guess or f" There are {', '.join(known)}."
            raise InputError(f"{block.places[key]}: there is no setting {key!r} here.{advice}")
        if key not in read_apart and value is not None:
            try:
                with blamed_on_line(block.places[key]):
                    own = _as_in_a_config(value) if key in ("options", "input_size") else value
                settings[key] = msgspec.convert(
                    _listed(own) if key == "subsets" else own, types[key]
                )
            except msgspec.ValidationError as error:
                raise InputError(f"{block.places[key]}: {key} is {value!r}. {error}.") from None
    return settings


def _as_in_a_config(value: Any) -> Any:
    """Text is read as `--cfg-options` reads it. To YAML, `1e-4`, `None` and `(9, 6)` are text."""
    if isinstance(value, dict):
        return {key: _as_in_a_config(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_in_a_config, value))
    return parse_options([f"value={value}"])["value"] if isinstance(value, str) else value


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _place(mark: Any) -> str:
    return f"{mark.name}, line {mark.line + 1}"
