"""Which of a dataset's named classes is people, and which are ignored."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from widerperson.data.annotations import Role
from widerperson.data.boxes import Bools, Ints
from widerperson.errors import InputError, some_of

log = logging.getLogger(__name__)

ClassNames = Mapping[int, str]
PERSON_NAMES = ("person", "pedestrian", "human", "persons", "pedestrians", "people")
_IGNORING_ATTRIBUTES = ("ignore", "ignored", "difficult", "iscrowd", "is_crowd")
_TRUE = ("1", "1.0", "true", "yes")
# `iscrowd` on a heap of oranges does not make it a place where people might be.
_MAY_HOLD_PEOPLE = re.compile("person|people|pedestrian|human|rider|crowd|group|ignore")
# The classes that WiderPerson, CityPersons and Caltech ignore, as their conversions spell them.
_IGNORED_CLASS = re.compile(
    r"riders?|crowds?|people|person\?|ignored?( ?(region|area)s?)?"
    r"|(part(ial)?ly ?visible|partial)( ?(persons?|people|pedestrians?))?"
    r"|(sitting|other) ?(persons?|people)|person ?\(?(sitting|other)\)?"
    r"|(people|person) ?groups?|groups? of people"
)


def person_class(class_names: ClassNames, used: Ints, wanted: str | None, source: object) -> int:
    """The class that is named `wanted`, or else has one of `PERSON_NAMES`."""
    accepted = (wanted.lower(),) if wanted else PERSON_NAMES
    named = [number for number, name in class_names.items() if name.lower() in accepted]
    # Beside `person`, Caltech and VisDrone mean a group or a sitter by `people`.
    named = [number for number in named if class_names[number].lower() != "people"] or named
    named = [number for number in named if number in used] or named[:1]
    if len(named) == 1:
        return named[0]
    if len(class_names) == 1 and not wanted:
        [(number, name)] = class_names.items()
        log.warning("%s: its only category, %r, is taken to be people.", source, name)
        return number
    problem = "several categories are" if named else "no category is"
    raise InputError(
        f"{source}: {problem} named {' or '.join(accepted[:2])} among {spell(class_names)}. "
        "Name the right one with --person-category."
    )


def roles(
    class_names: ClassNames, class_ids: Ints, person: int, is_ignored: Bools, is_crowd: Bools
) -> Ints:
    """Each box's `Role`. `is_crowd` makes an ignore region only of a class that may hold people."""
    is_person = class_ids == person
    is_crowd = is_crowd & (is_person | _are_named(_MAY_HOLD_PEOPLE.search, class_names, class_ids))
    is_named = ~is_person & _are_named(_IGNORED_CLASS.fullmatch, class_names, class_ids)
    others = np.where(is_person, Role.PERSON, Role.BACKGROUND)
    return np.where(is_ignored | is_crowd | is_named, Role.IGNORE, others)


def are_regions(class_names: ClassNames, class_ids: Ints) -> Bools:
    """The boxes of classes that are no kind of object, and only mark a place to ignore."""
    return _are_named(lambda name: name.startswith("ignore"), class_names, class_ids)


def is_marked_to_ignore(attributes: Iterable[tuple[str, object]]) -> bool:
    """By the names and values of a box's attributes, as a labelling tool keeps them."""
    return any(
        name.lower() in _IGNORING_ATTRIBUTES and str(value).strip().lower() in _TRUE
        for name, value in attributes
    )


def spell(class_names: ClassNames) -> str:
    return some_of([f"{number} {name!r}" for number, name in class_names.items()], shown=10)


def _are_named(fits: Callable[[str], object], class_names: ClassNames, class_ids: Ints) -> Bools:
    plain = {number: re.sub(r"[-_\s]+", " ", name.lower()) for number, name in class_names.items()}
    return np.isin(class_ids, [number for number, name in plain.items() if fits(name)])
