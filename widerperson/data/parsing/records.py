"""JSON objects whose fields are checked as they are read."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widerperson.data import limits
from widerperson.data.boxes import ImageId
from widerperson.data.parsing.text import check_size, read_text
from widerperson.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".odgt", ".human")  # the last two are CrowdDet's
_SPACE = re.compile(r"\s*")
_AFTER_ITEM = re.compile(r"\s*([,\]]?)\s*")


def read_json(path: Path) -> Any:
    text = read_text(path, limits.MAX_JSON_BYTES)
    with _valid_json(path):
        return json.loads(text)


def read_records(path: Path) -> Iterator["Record"]:
    """The objects of a file that is one list of them, or has one after another.

    They are parsed one at a time. All at once, they would take ten times the file's size.
    """
    text = read_text(path, limits.MAX_JSON_LIST_BYTES)
    is_list = text.startswith("[", _skip_space(text, 0))
    if not is_list:  # it may be one large object
        check_size(path.stat().st_size, limits.MAX_JSON_BYTES, path)
    with _valid_json(path):
        for value, place in (_list_items if is_list else _lines)(text):
            yield _record(value, f"{path}{place}")


def _list_items(text: str) -> Iterator[tuple[Any, str]]:
    decode, count = json.JSONDecoder().raw_decode, 0
    at = _skip_space(text, text.index("[") + 1)
    if is_closed := text.startswith("]", at):
        at = _skip_space(text, at + 1)
    while not is_closed:
        value, at = decode(text, at)
        after = _AFTER_ITEM.match(text, at)
        assert after
        if not after[1]:
            raise json.JSONDecodeError("Expecting ',' delimiter", text, after.end())
        yield value, f"[{count}]"
        at, count, is_closed = after.end(), count + 1, after[1] == "]"
    if at < len(text):
        raise json.JSONDecodeError("Extra data after the list", text, at)


def _lines(text: str) -> Iterator[tuple[Any, str]]:
    decode, line, previous = json.JSONDecoder().raw_decode, 1, 0
    at = _skip_space(text, 0)
    while True:  # at least once, so that an empty file is an error
        line, previous = line + text.count("\n", previous, at), at
        value, at = decode(text, at)
        yield value, f", line {line}"
        if (at := _skip_space(text, at)) == len(text):
            return


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    assert space
    return space.end()


@contextmanager
def _valid_json(path: Path) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})."
        ) from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from None


@dataclass(frozen=True, slots=True)
class Record:
    """One object of a list. `place` names it in messages, as a line number would in a text file."""

    fields: dict[str, Any]
    place: str

    def has(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def error(self, key: str, expected: str) -> InputError:
        found = json.dumps(self.fields[key])[:80] if key in self.fields else "nothing"
        return InputError(f'{self.place}: "{key}" must be {expected}; found {found}.')

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        if not isinstance(value, str) or not value.strip():
            raise self.error(key, "text")
        return value.strip()

    def number(self, key: str) -> float:
        if not math.isfinite(value := _to_float(self.fields.get(key))):
            raise self.error(key, "a finite number")
        return value

    def integer(self, key: str) -> int:
        value = _to_float(self.fields.get(key))
        if not value.is_integer() or abs(value) > 2**53:
            raise self.error(key, "a whole number")
        return int(value)

    def flag(self, key: str) -> bool:
        """False where absent."""
        value = self.fields.get(key)
        return value if isinstance(value, bool) else self.has(key) and self.integer(key) != 0

    def image_id(self, key: str) -> ImageId:
        value = self.fields.get(key)
        if type(value) is int:
            return value
        return self.text(key) if isinstance(value, str) else self.integer(key)

    def child(self, key: str) -> "Record":
        """An object inside this one; empty where absent."""
        if not isinstance(value := self.fields.get(key) or {}, dict):
            raise self.error(key, "an object")
        return Record(value, f"{self.place}, {key}")

    def box_xywh(self, key: str) -> list[float]:
        value = self.fields.get(key)
        numbers = [_to_float(number) for number in value] if isinstance(value, list) else []
        if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
            raise self.error(key, "four finite numbers, [x, y, width, height]")
        if min(numbers[2:]) < 0:
            raise self.error(key, "[x, y, width, height] with no negative size")
        return numbers

    def visible_fraction(self, visible_key: str, whole_key: str) -> float:
        """The ratio of two boxes' areas; 0 where the whole has no area."""
        visible, whole = (math.prod(self.box_xywh(key)[2:]) for key in (visible_key, whole_key))
        return visible / whole if whole else 0.0


def records(value: Any, place: str) -> list[Record]:
    """The objects of the JSON list `value`."""
    if not isinstance(value, list):
        raise InputError(f"{place}: expected a list, found {json.dumps(value)[:80]}.")
    return [_record(item, f"{place}[{at}]") for at, item in enumerate(value)]


def _record(value: Any, place: str) -> Record:
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected an object, found {json.dumps(value)[:80]}.")
    return Record(value, place)


def _to_float(value: Any) -> float:
    """A number, or a number in quotes; NaN for anything else."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
