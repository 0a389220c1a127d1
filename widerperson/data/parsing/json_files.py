"""Reading JSON files, with the line and column of any fault."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from widerperson.data import limits
from widerperson.data.parsing.records import Record, Records
from widerperson.data.parsing.text import check_size, read_utf8
from widerperson.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".odgt", ".human")  # the last two are CrowdDet's
_BLOCKS, _LEAST_BLOCK = 50, 200  # a list's objects all at once would take ten times its size
_NOT_FINITE = re.compile(rb"(?<=[\s,:\[])(-?Infinity|NaN)(?=\s*[,\]}])")
_FAULT = re.compile(r"(?:JSON is malformed: )?(.*?)(?: \(byte (\d+)\))?")


def read_json(path: Path, usual_type: Any = Any) -> Any:
    """`usual_type` is tried first, as structs take far less time and room than dicts."""
    return _decoded(read_utf8(path, limits.MAX_JSON_BYTES), usual_type, path)


def read_blocks(path: Path, usual_type: Any = Any) -> Iterator[Records]:
    """The objects of a file that is one list of them, or has one after another."""
    content = read_utf8(path, limits.MAX_JSON_LIST_BYTES)
    if is_list := bool(re.match(rb"\s*\[", content)):
        items = _parsed(content, msgspec.json.Decoder(list[msgspec.Raw]).decode, path)
    else:  # it may be one large object
        check_size(len(content), limits.MAX_JSON_BYTES, path)
        items = _parsed(content, msgspec.json.Decoder(msgspec.Raw).decode_lines, path)
        lines = list(_first_lines(content, items))
        if not items:
            raise InputError(f"{path}, line 1, column 1: not valid JSON (the file is empty).")

    def places_from(start: int) -> Callable[[int], str]:
        if is_list:
            return lambda at: f"{path}[{start + at}]"
        return lambda at: f"{path}, line {lines[start + at]}"

    size = max(_LEAST_BLOCK, len(items) // _BLOCKS)
    for start in range(0, len(items), size):
        block = b"[%s]" % b",".join(items[start : start + size])
        yield Records(_decoded(block, list[usual_type], path), places_from(start))


def read_records(path: Path) -> Iterator[Record]:
    return chain.from_iterable(read_blocks(path))


def _first_lines(content: bytes, items: list[msgspec.Raw]) -> Iterator[int]:
    line, end = 1, 0
    for item in map(bytes, items):
        start = max(end, content.find(item[:1], end))
        yield (line := line + content.count(b"\n", end, start))
        line, end = line + item.count(b"\n"), start + len(item)


def _decoded(content: bytes, usual_type: Any, path: Path) -> Any:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(content, type=usual_type)
    return _parsed(content, msgspec.json.decode, path)


def _parsed(content: bytes, parse: Callable[[bytes], Any], path: Path) -> Any:
    try:
        return parse(content)
    except (msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from None
    except msgspec.DecodeError as error:
        fault = _FAULT.fullmatch(str(error))
        assert fault
    at = int(fault[2] or len(content))
    # Python writes a bare NaN. In quotes it is JSON, and is refused only in a field that is read.
    if _NOT_FINITE.search(content, max(0, at - 2), at + 99):
        return _parsed(_NOT_FINITE.sub(rb'"\1"', content), parse, path)
    line, column = content.count(b"\n", 0, at) + 1, at - content.rfind(b"\n", 0, at)
    raise InputError(f"{path}, line {line}, column {column}: not valid JSON ({fault[1].lower()}).")
