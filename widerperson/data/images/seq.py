"""Norpix `.seq` videos of JPEG frames, in which Caltech's images come.

A frame's path treats its video as a folder. In `set06/V000.seq/set06_V000_I00029.jpg`, the digits
at the end are the frame's number from 0.
"""

import struct
from pathlib import Path, PurePath

from widerperson.data.parsing.text import read_once
from widerperson.errors import InputError

_MAGIC, _JPEG_START = b"\xed\xfe\x00\x00", b"\xff\xd8"
_HEADER_BYTES, _FORMAT_AT = 1024, 568
_JPEG_FORMATS = (102, 201)
_LENGTH = struct.Struct("<I")  # precedes each frame, and counts itself


def is_frame(path: PurePath) -> bool:
    return path.parent.suffix.lower() == ".seq"


def frame_count(video: Path) -> int:
    """The whole frames in the file, whatever its header says."""
    return len(_index(video))


def read_frame(path: Path) -> bytes:
    """The frame's JPEG, as it is stored."""
    video, digits = path.parent, path.stem.rpartition("I")[2]
    if not digits.isdecimal():
        raise InputError(f"{path}: a frame's name ends in its number, as in I00029.jpg.")
    frames = _index(video)
    if int(digits) >= len(frames):
        raise InputError(
            f"{video}: has no frame {int(digits)}, only {len(frames):,} whole frames. Is the file "
            "cut short?"
        )
    start, length = frames[int(digits)]
    with video.open("rb") as file:
        file.seek(start)
        return file.read(length)


def _scan(video: Path) -> list[tuple[int, int]]:
    """The start and length of each JPEG."""
    size_bytes = video.stat().st_size
    with video.open("rb", buffering=0) as file:
        header = file.read(_HEADER_BYTES)
        if len(header) < _HEADER_BYTES or not header.startswith(_MAGIC):
            raise InputError(f"{video}: is not a Norpix .seq video.")
        if (kind := _LENGTH.unpack_from(header, _FORMAT_AT)[0]) not in _JPEG_FORMATS:
            raise InputError(f"{video}: its frames have format {kind}; only JPEG can be read.")

        def length_at(offset: int) -> int:
            """Of the JPEG whose record begins here; 0 if there is none, or not all of one."""
            file.seek(offset)
            if (head := file.read(_LENGTH.size + 2))[_LENGTH.size :] != _JPEG_START:
                return 0
            [record] = _LENGTH.unpack_from(head)
            return max(record - _LENGTH.size, 0) if offset + record <= size_bytes else 0

        frames, offset = [], _HEADER_BYTES
        while length := length_at(offset):
            frames.append((offset + _LENGTH.size, length))
            end = offset + _LENGTH.size + length
            offset = end + (8 if length_at(end + 8) else 16)  # a time stamp, padded in some files
    return frames


_index = read_once(_scan, files=256)  # Caltech has 137 videos
