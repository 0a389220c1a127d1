"""Applying one person's changes to boxes that another may have changed since.

A change says what its box was before, so a clash is seen, and settled by keeping both sides' work.
The versions of one box have ids that are the same up to a dot, and a change goes to the version
that is as it expects. So nobody changes a box that they have not seen, and the changes that a
person made after a clash, before they heard of it, follow their own version.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from widerperson.data import limits
from widerperson.data.formats.widerperson import CLASS_NAMES
from widerperson.errors import InputError

Box = tuple[float, ...]  # class x1 y1 x2 y2
_ID = re.compile(r"[\w.-]{1,80}", re.A)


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

    Taking a suggestion is this change together with a new box, whose id is a version of its own.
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
class Work:
    """An image's boxes and fates, each by id."""

    boxes: dict[str, Box]
    fates: dict[str, str]

    def merge(self, changes: Sequence[Change], fate_changes: Sequence[FateChange]) -> list[str]:
        """Apply one step, and return what to tell its author of the clashes.

        The first person to settle a suggestion decides its fate. Another's taking it adds no box,
        and their undoing that deletes none.
        """
        late = {each.id for each in fate_changes if self.fates.get(each.id) != each.before}
        notices = [self._change(each) for each in changes if _origin(each.id) not in late]
        if len(self.boxes) > limits.MAX_ANNOTATIONS_PER_IMAGE:
            raise InputError(
                f"An image can have {limits.MAX_ANNOTATIONS_PER_IMAGE:,} boxes at most."
            )
        for each in fate_changes:
            if each.id in late:
                notices.append("Someone had already taken or dismissed a suggestion. That stands.")
            elif each.before not in self.boxes:  # it stays with a box that stays
                self.fates.pop(each.id, None)
                self.fates |= {each.id: each.after} if each.after else {}
        return list(dict.fromkeys(filter(None, notices)))

    def _change(self, change: Change) -> str | None:
        origin = _origin(change.id)
        ids = [change.id, *(name for name in self.boxes if _origin(name) == origin)]
        versions = {name: self.boxes[name] for name in ids if name in self.boxes}
        if seen := next((name for name, box in versions.items() if box == change.before), None):
            if change.after:
                self.boxes[seen] = change.after
            else:
                del self.boxes[seen]
            return None
        if not change.after:
            return "Someone has changed a box that you deleted, so it stays." if versions else None
        if change.after in versions.values():
            return "Someone changed the same box as you, in the same way."
        name = f"{origin}.{secrets.token_hex(6)}" if change.id in versions else change.id
        self.boxes[name] = change.after
        if versions:
            return "Someone changed the same box as you. Both are kept: delete one."
        return "Someone had deleted a box that you changed. It is back." if change.before else None


def is_in_photo(box: Box, width: int, height: int) -> bool:
    """Whether any part of it is."""
    _, x1, y1, x2, y2 = box
    return x2 > 0 and y2 > 0 and x1 < width and y1 < height


def _origin(box_id: str) -> str:
    return box_id.partition(".")[0]


def _box(given: object) -> Box | None:
    if given is None:
        return None
    if isinstance(given, list) and len(given) == 5 and {type(v) for v in given} <= {int, float}:
        kind, x1, y1, x2, y2 = given
        is_near = all(abs(value) <= limits.MAX_COORDINATE_PX for value in given)
        if kind in CLASS_NAMES and is_near and x1 <= x2 and y1 <= y2:
            return tuple(map(float, given))
    raise InputError("A box is a class from 1 to 5, and then x1 y1 x2 y2.")
