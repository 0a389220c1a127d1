"""JSON objects whose fields are checked as they are read."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter, is_not
from typing import Annotated, Any

import msgspec
import numpy as np

from widerperson.data.boxes import Bools, Floats, ImageId, Ints, Place, boxes_xywh_to_xyxy
from widerperson.errors import InputError

Whole = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
_Extent = Annotated[float, msgspec.Meta(ge=0)]
UsualBox = tuple[float, float, _Extent, _Extent]
_NO_BOX: list[object] = [None, [], [-1] * 4]  # what files have where a box is unknown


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
        if not math.isfinite(value := to_float(self.fields.get(key))):
            raise self.error(key, "a finite number")
        return value

    def integer(self, key: str) -> int:
        value = to_float(self.fields.get(key))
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
        numbers = [to_float(number) for number in value] if isinstance(value, list | tuple) else []
        if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
            raise self.error(key, "four finite numbers, [x, y, width, height]")
        if min(numbers[2:]) < 0:
            raise self.error(key, "[x, y, width, height] with no negative size")
        return numbers

    def visible_fraction(self, visible_key: str, whole_key: str) -> float:
        """The ratio of two boxes' areas: 1 if the first is unknown, and 0 if the whole is empty."""
        if self.fields.get(visible_key) in _NO_BOX:
            return 1.0
        visible, whole = (math.prod(self.box_xywh(key)[2:]) for key in (visible_key, whole_key))
        return visible / whole if whole else 0.0


@dataclass(frozen=True)
class Records:
    """A list of objects. Its methods give what `Record`'s do, for all of them at once."""

    rows: list[Any]  # dicts; or structs, whose fields msgspec has already checked
    place_of: Place

    def __post_init__(self) -> None:
        if not self._are_structs and set(map(type, self.rows)) - {dict}:
            at = next(at for at, row in enumerate(self.rows) if not isinstance(row, dict))
            found = json.dumps(self.rows[at])[:80]
            raise InputError(f"{self.place_of(at)}: expected an object, found {found}.")

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: int) -> Record:
        row = self.rows[at]
        return Record(msgspec.structs.asdict(row) if self._are_structs else row, self.place_of(at))

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))

    def values(self, key: str) -> Iterator[Any]:
        """Unchecked, and None where absent."""
        if self._are_structs:
            return map(attrgetter(key), self.rows)
        return map(dict.get, self.rows, repeat(key))

    def any_has(self, *keys: str) -> bool:
        return any(map(is_not, chain(*map(self.values, keys)), repeat(None)))

    def numbers(self, key: str) -> Floats:
        return np.fromiter(self._column(key, float, Record.number), np.float64, len(self))

    def integers(self, key: str) -> Ints:
        return np.fromiter(self._column(key, Whole, Record.integer), np.int64, len(self))

    def flags(self, key: str) -> Bools:
        return np.fromiter(self._column(key, int | bool | None, Record.flag), bool, len(self))

    def image_ids(self, key: str) -> list[ImageId]:
        return list(self._column(key, int, Record.image_id))

    def boxes_xywh(self, key: str) -> Floats:
        boxes = self._column(key, UsualBox, Record.box_xywh)
        return np.fromiter(chain.from_iterable(boxes), np.float64, 4 * len(self)).reshape(-1, 4)

    def optional_boxes_xyxy(self, key: str) -> Floats | None:
        """A row is NaN where the key is absent or a placeholder. None if that is so for all."""
        if not (given := [at for at, value in enumerate(self.values(key)) if value not in _NO_BOX]):
            return None
        own = Records([self.rows[at] for at in given], lambda at: self.place_of(given[at]))
        boxes_xyxy = np.full((len(self), 4), np.nan)
        boxes_xyxy[given] = boxes_xywh_to_xyxy(own.boxes_xywh(key), own.place_of)
        return boxes_xyxy

    @property
    def _are_structs(self) -> bool:
        return bool(self.rows) and isinstance(self.rows[0], msgspec.Struct)

    def _column(
        self, key: str, usual_type: Any, read: Callable[[Record, str], Any]
    ) -> Iterable[Any]:
        """Values of the usual type need no further look. Any other is read, or refused, alone."""
        if self._are_structs:
            return self.values(key)
        with suppress(msgspec.ValidationError):
            return msgspec.convert(list(self.values(key)), list[usual_type])
        return [read(record, key) for record in self]


def records(value: Any, place: str) -> Records:
    """The objects of the JSON list `value`."""
    if not isinstance(value, list):
        raise InputError(f"{place}: expected a list, found {json.dumps(value)[:80]}.")
    return Records(value, lambda at: f"{place}[{at}]")


def to_float(value: Any) -> float:
    """A number, or a number in quotes; NaN for anything else."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
