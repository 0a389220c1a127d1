"""JPEG files: making one, and dropping its metadata."""

import io
import re

import PIL.Image

_START, _END = b"\xff\xd8", b"\xff\xd9"
_EOI, _SOS, _COMMENT, _APPLICATION = 0xD9, 0xDA, 0xFE, range(0xE0, 0xF0)
_JFIF, _ICC, _ADOBE = (0xE0, b"JFIF\0"), (0xE2, b"ICC_PROFILE\0"), (0xEE, b"Adobe")
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # not a stuffed byte, a fill or a restart


def encoded(picture: PIL.Image.Image, **settings: int) -> bytes:
    """With Pillow's `settings`, such as `quality`."""
    picture.save(content := io.BytesIO(), "JPEG", **settings)
    return content.getvalue()


def without_metadata(content: bytes) -> bytes:
    """The same coded picture, with only the segments that say what its colours are.

    So EXIF, XMP, IPTC, comments and thumbnails go, and so does all that follows the picture, such
    as a phone's video or second picture.
    """
    kept, end = [_START], len(_START)
    while (found := _MARKER.search(content, end)) and (code := found[0][1]) != _EOI:
        end = found.end() + int.from_bytes(content[found.end() : found.end() + 2], "big")
        if code == _SOS:  # its coded data run to the next marker
            end = following.start() if (following := _MARKER.search(content, end)) else len(content)
        whole, body = content[found.start() : end], content[found.start() + 4 : end]
        if code == _JFIF[0] and body.startswith(_JFIF[1]) and len(body) >= 12:
            kept.append(b"\xff\xe0\0\x10" + body[:12] + b"\0\0")  # less any thumbnail
        elif code not in (*_APPLICATION, _COMMENT) or any(
            code == own and body.startswith(name) for own, name in (_ICC, _ADOBE)
        ):
            kept.append(whole)
    return b"".join([*kept, _END])
