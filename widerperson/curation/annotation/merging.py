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
_ID = re.compile(r"[\w-]{1,40}", re.A)


@dataclass(frozen=True)
class Change:
    id: str
    before: Box | None  # None for a new box
    after: Box | None  # None to delete it

    @classmethod
    def parse(cls, given: object) -> "Change":
        if not (isinstance(given, dict) and _ID.fullmatch(str(given.get("id", "")))):
            raise InputError("A change needs an id, and the box before and after.")
        return cls(str(given["id"]), _box(given.get("before")), _box(given.get("after")))


@dataclass(frozen=True)
class FateChange:
    """A fate is the id of the box that stands for a suggestion, or "dismissed". None is open.

    Taking a suggestion is this change together with a new box, which has the suggestion's id.
    """

    id: str  # the suggestion's
    before: str | None
    after: str | None

    @classmethod
    def parse(cls, given: object) -> "FateChange":
        if isinstance(given, dict):
            name, *fates = (given.get(key) for key in ("id", "before", "after"))
            texts = [name, *(fate for fate in fates if fate is not None)]
            if all(isinstance(text, str) and _ID.fullmatch(text) for text in texts):
                return cls(str(name), *fates)
        raise InputError("A suggestion's change needs its id, and its fate before and after.")


@dataclass
class Merged:
    boxes: dict[str, Box]
    notices: list[str] = field(default_factory=list)  # one for each clash
    renamed: dict[str, str] = field(default_factory=dict)  # where a changed box became a second one
    fates: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)  # suggestions that someone had settled first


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


def merge_with_fates(
    boxes: Mapping[str, Box],
    fates: Mapping[str, str],
    changes: Sequence[Change],
    fate_changes: Sequence[FateChange],
) -> Merged:
    """The first person to settle a suggestion decides its fate, so it never gives two boxes."""
    late = {each.id for each in fate_changes if fates.get(each.id) != each.before}
    retaken = {each.id for each in changes if each.id in late and each.before is None}
    merged = merge(boxes, [each for each in changes if each.id not in retaken])
    merged.fates, merged.skipped = dict(fates), sorted(late)
    if retaken:
        merged.notices.append(
            "Suggestions that had already been taken or dismissed were not added again."
        )
    for each in fate_changes:
        if each.id in late or each.before in merged.boxes:  # it stays with a box that stays
            continue
        if each.after is None:
            merged.fates.pop(each.id, None)
        else:
            merged.fates[each.id] = each.after
    return merged


def is_in_photo(box: Box, width: int, height: int) -> bool:
    """Whether any part of it is."""
    _, x1, y1, x2, y2 = box
    return x2 > 0 and y2 > 0 and x1 < width and y1 < height


def _box(given: object) -> Box | None:
    if given is None:
        return None
    if isinstance(given, list) and len(given) == 5 and {type(v) for v in given} <= {int, float}:
        kind, x1, y1, x2, y2 = given
        is_near = all(abs(value) <= limits.MAX_COORDINATE_PX for value in given)
        if kind in CLASS_NAMES and is_near and x1 <= x2 and y1 <= y2:
            return tuple(map(float, given))
    raise InputError("A box is a class from 1 to 5, and then x1 y1 x2 y2.")
