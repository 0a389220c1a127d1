"""XML elements whose values are checked as they are read."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from widerperson.data.parsing.records import to_float
from widerperson.data.parsing.text import read_bytes
from widerperson.errors import InputError


def read_xml(path: Path, limit_bytes: int) -> Element:
    try:
        return fromstring(read_bytes(path, limit_bytes).lstrip())
    except (ParseError, ValueError, LookupError) as error:  # the last two are for its encoding
        raise InputError(f"{path}: not valid XML in UTF-8 ({error}).") from None


def text_of(element: Element, name: str) -> str:
    """An attribute or a child's text; empty where absent."""
    return (element.get(name) or element.findtext(name) or "").strip()


def number_of(element: Element, name: str, place: object, default: float | None = None) -> float:
    if not (text := text_of(element, name)) and default is not None:
        return default
    if not math.isfinite(number := to_float(text)):
        raise InputError(f"{place}: {name} must be a number; found {text[:80]!r}.")
    return number
