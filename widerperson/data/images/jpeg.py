"""JPEG files: making one, dropping its metadata, and finding damage that decoders pass over."""

import io
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import PIL.Image

_START, _END = b"\xff\xd8", b"\xff\xd9"
_EOI, _SOS, _DHT, _COMMENT, _APPLICATION = 0xD9, 0xDA, 0xC4, 0xFE, range(0xE0, 0xF0)
_JFIF, _ICC, _ADOBE = (0xE0, b"JFIF\0"), (0xE2, b"ICC_PROFILE\0"), (0xEE, b"Adobe")
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # not a stuffed byte, a fill or a restart
_SECTOR, _FEW = bytes(512), bytes(8)


class Segment(NamedTuple):
    code: int
    start: int  # of its marker
    end: int  # for a scan, of its coded data too


def encoded(picture: PIL.Image.Image, **settings: int) -> bytes:
    """With Pillow's `settings`, such as `quality`."""
    picture.save(content := io.BytesIO(), "JPEG", **settings)
    return content.getvalue()


def segments(content: bytes) -> Iterator[Segment]:
    """Those of the first picture, without its start and end markers."""
    at = len(_START)
    while (found := _MARKER.search(content, at)) and (code := found[0][1]) != _EOI:
        at = found.end() + int.from_bytes(content[found.end() : found.end() + 2], "big")
        if code == _SOS:
            following = _MARKER.search(content, at)
            at = following.start() if following else len(content)
        yield Segment(code, found.start(), at)


def without_metadata(content: bytes) -> bytes:
    """The same coded picture, with only the segments that say what its colours are.

    So EXIF, XMP, IPTC, comments and thumbnails go, and so does all that follows the picture, such
    as a phone's video or second picture.
    """
    kept = [_START]
    for code, start, end in segments(content):
        whole, body = content[start:end], content[start + 4 : end]
        if code == _JFIF[0] and body.startswith(_JFIF[1]) and len(body) >= 12:
            kept.append(b"\xff\xe0\0\x10" + body[:12] + b"\0\0")  # less any thumbnail
        elif code not in (*_APPLICATION, _COMMENT) or any(
            code == own and body.startswith(name) for own, name in (_ICC, _ADOBE)
        ):
            kept.append(whole)
    return b"".join([*kept, _END])


def is_zero_filled(content: bytes) -> bool:
    """Whether zeros stand in for some of the coded data, as a broken copy or download leaves them.

    They decode without an error. Zeros are innocent as padding, and as the code of a flat area.
    """
    if _SECTOR not in content and not content.endswith(_FEW):
        return False
    parts = list(segments(content))
    if not (scans := [part for part in parts if part.code == _SOS]):
        return False
    if scans[-1].end == len(content) and content.endswith(_FEW):
        first = len(content.rstrip(b"\0"))
    elif len(scans) > 1 or any(_codes_flat(content, part) for part in parts if part.code == _DHT):
        return False
    else:
        first = content.find(_SECTOR, scans[0].start, scans[0].end)
    # Padding lies after the last block, so the picture is the same with other bytes in its place.
    # The first zero may be the one that follows each coded 0xFF.
    altered = content[: first + 1] + b"\xaa" * len(_SECTOR) + _END
    return first > 0 and _checksum(altered) != _checksum(content)


def _codes_flat(content: bytes, tables: Segment) -> bool:
    """Whether, in the Huffman tables of brightness, zero bits end a block. The usual do not."""
    at = tables.start + 4
    while at + 17 < min(tables.end, len(content)):
        if content[at] == 0x10 and content[at + 17] == 0:
            return True
        at += 17 + sum(content[at + 1 : at + 17])
    return False


def _checksum(content: bytes) -> int:
    with PIL.Image.open(io.BytesIO(content)) as picture:
        return zlib.crc32(picture.tobytes())
