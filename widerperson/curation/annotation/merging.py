"""Applying one person's changes to boxes that another may have changed since.

A change says what its box was before, so a clash is seen, and settled by keeping both sides' work.
The versions of one box have ids that are the same up to a dot, and a change goes to the version
that is as it expects. So nobody changes a box that they have not seen, and the changes that a
person made after a clash, before they heard of it, follow their own version.
"""

import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from widerperson.data import limits
from widerperson.data.formats.widerperson import CLASS_NAMES
from widerperson.errors import InputError

Box = tuple[float, ...]  # class x1 y1 x2 y2
_SIDES = "before", "after"


@dataclass(frozen=True)
class Change:
    """Of a box, or of a suggestion's fate. None stands for no box, or no fate."""

    id: str
    before: Any
    after: Any

    @classmethod
    def parse(cls, given: object, checked: Callable[[object], object]) -> "Change":
        """`checked` is `checked_box` or, for a fate, `checked_id`."""
        if not isinstance(given, dict):
            raise InputError("A change needs an id, and what there is before and after.")
        sides = (None if given.get(key) is None else checked(given[key]) for key in _SIDES)
        return cls(checked_id(given.get("id")), *sides)


@dataclass
class Work:
    """An image's boxes and fates, each by id."""

    boxes: dict[str, Box]
    fates: dict[str, str]

    def merge(self, changes: Sequence[Change], fate_changes: Sequence[Change]) -> list[str]:
        """Apply one step, and return what to tell its author of the clashes.

        The first person to settle a suggestion decides its fate. Another's taking it adds no box,
        and their undoing that deletes none.
        """
        late = {each.id for each in fate_changes if self.fates.get(each.id) != each.before}
        notices = [self._change(each) for each in changes if _origin(each.id) not in late]
        if len(self.boxes) > (most := limits.MAX_ANNOTATIONS_PER_IMAGE):
            raise InputError(f"An image can have {most:,} boxes at most.")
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


def checked_id(given: object) -> str:
    if isinstance(given, str) and re.fullmatch(r"[\w.-]{1,80}", given, re.A):
        return given
    raise InputError("An id has 1 to 80 letters, digits, dots, - and _.")


def checked_box(given: object) -> Box:
    if isinstance(given, list) and len(given) == 5 and {type(v) for v in given} <= {int, float}:
        kind, x1, y1, x2, y2 = given
        is_near = all(abs(value) <= limits.MAX_COORDINATE_PX for value in given)
        if kind in CLASS_NAMES and is_near and x1 <= x2 and y1 <= y2:
            return tuple(map(float, given))
    raise InputError("A box is a class from 1 to 5, and then x1 y1 x2 y2.")


def _origin(box_id: str) -> str:
    return box_id.partition(".")[0]
