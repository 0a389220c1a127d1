"""JSON objects whose fields are checked as they are read."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widerperson.data import limits
from widerperson.data.model import ImageId
from widerperson.data.text import read_text
from widerperson.errors import InputError


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, limits.MAX_JSON_BYTES), path)


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line - 1 + error.lineno
        raise InputError(
            f"{path}, line {line}, column {error.colno}: not valid JSON ({error.msg})."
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
    for at, item in enumerate(value):
        if not isinstance(item, dict):
            raise InputError(f"{place}[{at}]: expected an object, found {json.dumps(item)[:80]}.")
    return [Record(item, f"{place}[{at}]") for at, item in enumerate(value)]


def _to_float(value: Any) -> float:
    """A number, or a number in quotes; NaN for anything else."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
