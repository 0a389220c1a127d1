"""Printing a command's figures."""

from collections.abc import Mapping

from rawlight.progress import printable
from rawlight.terminal import print_json


def show(fields: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        print_json({"format_version": 1, **fields})
        return
    for name, value in fields.items():
        print(f"{name:<18}{printable(_spell(value))}")


def _spell(value: object) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, list | tuple):
        separator = " " if all(isinstance(each, int | float) for each in value) else "; "
        return separator.join(map(_spell, value)) or "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
