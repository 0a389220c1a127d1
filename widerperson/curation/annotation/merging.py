"""Applying one person's changes to boxes that another may have changed since.

A change says what its box was before, so a clash is seen, and settled by keeping both sides' work.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from widerperson.data import limits
from widerperson.data.formats.widerperson import CLASS_NAMES
from widerperson.errors import InputError

Box = tuple[float, ...]  # class x1 y1 x2 y2


@dataclass(frozen=True)
class Change:
    id: str
    before: Box | None  # None for a new box
    after: Box | None  # None to delete it

    @classmethod
    def parse(cls, given: object) -> "Change":
        if not (
            isinstance(given, dict) and re.fullmatch(r"[\w-]{1,40}", str(given.get("id", "")), re.A)
        ):
            raise InputError("A change needs an id, and the box before and after.")
        return cls(str(given["id"]), _box(given.get("before")), _box(given.get("after")))


@dataclass
class Merged:
    boxes: dict[str, Box]
    notices: list[str] = field(default_factory=list)  # one for each clash
    renamed: dict[str, str] = field(default_factory=dict)  # where a changed box became a second one


def merge(boxes: Mapping[str, Box], changes: Sequence[Change]) -> Merged:
    """Changes that are sent twice, as after a lost reply, take effect once."""
    merged = Merged(dict(boxes))
    for change in changes:
        name, current = change.id, merged.boxes.get(change.id)
        if current == change.after:
            continue
        if change.after is None and current != change.before:
            merged.notices.append("Someone has changed a box that you deleted, so it stays.")
        elif change.after is None:
            del merged.boxes[name]
        elif current is None or current == change.before:
            merged.boxes[name] = change.after
            if current != change.before:
                merged.notices.append("Someone had deleted a box that you changed. It is back.")
        else:
            twin = hashlib.sha256(repr(change).encode()).hexdigest()[:16]
            merged.renamed[name], merged.boxes[twin] = twin, change.after
            merged.notices.append("Someone changed the same box as you. Both are kept: delete one.")
    if len(merged.boxes) > limits.MAX_ANNOTATIONS_PER_IMAGE:
        raise InputError(f"An image can have {limits.MAX_ANNOTATIONS_PER_IMAGE:,} boxes at most.")
    return merged


def _box(given: object) -> Box | None:
    if given is None:
        return None
    if isinstance(given, list) and len(given) == 5 and {type(v) for v in given} <= {int, float}:
        kind, x1, y1, x2, y2 = given
        is_near = all(abs(value) <= limits.MAX_COORDINATE_PX for value in given)
        if kind in CLASS_NAMES and is_near and x1 <= x2 and y1 <= y2:
            return tuple(map(float, given))
    raise InputError("A box is a class from 1 to 5, and then x1 y1 x2 y2.")
