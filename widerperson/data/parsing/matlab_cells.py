"""A cell array of whole numbers, from a MATLAB 7.3 file.

Each cell is an HDF5 dataset of its own, and h5py takes as long to open WiderPerson's 4,000 as all
the rest of `eval` takes. MATLAB keeps a small array inside its object header, where it can be read
in place (HDF5 file format, section IV.A.1.a). Every other cell goes through h5py.
"""

import struct
from functools import partial
from typing import Any

import numpy as np

from widerperson.data.boxes import Ints

_DATATYPE, _LAYOUT, _CONTINUATION = 3, 8, 16  # kinds of header message
_MAX_BLOCK_BYTES = 2**17
_COMPACT = b"\x03\x00"  # a layout of version 3 that has the data in it
# The first bytes of the datatypes of MATLAB's doubles and characters.
_TYPES = {b"\x11\x20\x3f\x00\x08": "<f8", b"\x10\x00\x00\x00\x02": "<u2"}


def read_cells(mat: Any, content: bytes, variable: str) -> list[Ints]:
    """From the file, both open in h5py and as bytes."""
    from h5py import h5s, h5t

    references = mat[variable][()].ravel()
    addresses = np.empty(len(references), dtype=np.uint64)
    mat[variable].id.read(h5s.ALL, h5s.ALL, addresses, h5t.STD_REF_OBJ)
    cells = map(partial(_in_header, content[mat.userblock_size :]), addresses.tolist())
    return [
        through_h5py(mat[reference]) if cell is None else cell
        for cell, reference in zip(cells, references, strict=True)
    ]


def through_h5py(cell: Any) -> Ints:
    """MATLAB stores an empty array as its dimensions, with a flag."""
    return np.array([] if "MATLAB_empty" in cell.attrs else cell[()], dtype=np.int64).ravel()


def _in_header(content: bytes, address: int) -> Ints | None:
    version, count, length = struct.unpack_from("<BxH4xI", content, address)
    left, messages = content[address + 16 : address + 16 + length], {}
    for _ in range(count if version == 1 else 0):
        kind, size = struct.unpack_from("<HH", left)
        messages[kind], left = left[8 : 8 + size], left[8 + size :]
        if kind == _CONTINUATION:
            start, length = struct.unpack("<QQ", messages[kind])
            left += content[start : start + min(length, _MAX_BLOCK_BYTES)]
    dtype, layout = _TYPES.get(messages.get(_DATATYPE, b"")[:5]), messages.get(_LAYOUT, b"")
    if not (dtype and layout.startswith(_COMPACT)):
        return None
    data = layout[4 : 4 + int.from_bytes(layout[2:4], "little")]
    return np.frombuffer(data, dtype).astype(np.int64)
