"""NumPy's `.npy`: a mosaic, or its four Bayer planes packed along the first or the last axis."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from rawlight.arrays import Array
from rawlight.errors import InputError
from rawlight.frame import RGGB, Frame
from rawlight.io.notes import as_described, as_uint16, check_size, describe
from rawlight.sensor import MAX_WHITE_DN

PLANE_SITES = ((0, 0), (0, 1), (1, 1), (1, 0))  # R, G, B, G of an RGGB mosaic, as AODRaw has them
_MAX_NOTE_BYTES = 2**16


def read_npy(path: Path) -> Frame:
    try:
        stored = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"{path}: is cut short, or not a .npy of numbers ({error}).") from None
    check_size(stored.shape, path)
    packed = [axis for axis in (0, -1) if stored.ndim == 3 and stored.shape[axis] == 4]
    if stored.dtype.kind not in "uif" or not (stored.ndim == 2 or len(packed) == 1):
        raise InputError(
            f"{path}: is {stored.dtype} of shape {stored.shape}. Expected a mosaic's numbers as "
            "(rows, columns), or packed as (4, rows, columns) or (rows, columns, 4)."
        )
    low, high = float(stored.min()), float(stored.max())
    is_float = stored.dtype.kind == "f"
    if not (low >= 0 and high <= MAX_WHITE_DN) or (is_float and high < 2 and (stored % 1).any()):
        raise InputError(
            f"{path}: its values run from {low:g} to {high:g}. Expected the sensor's own numbers "
            "(DN): not normalised, and with the black level left in."
        )
    # Bytes stay bytes, for `check_scale` to see.
    dtype = np.float32 if is_float else np.uint8 if stored.itemsize == 1 else np.uint16
    if packed:
        frame = Frame(unpack(np.moveaxis(stored, packed[0], 0), dtype), RGGB, packed_axis=packed[0])
    else:
        frame = Frame(np.array(stored, dtype=dtype))
    with path.open("rb") as file:
        file.seek(stored.offset + stored.nbytes)
        return as_described(frame, file.read(_MAX_NOTE_BYTES).decode(errors="replace"), path)


def write_npy(frame: Frame, path: Path) -> None:
    """In the layout, and the kind of number, that the frame was read with.

    A frame that rawlight made has its description after the array, where NumPy does not look.
    """
    is_float = isinstance(frame.mosaic_dn, np.ndarray) and frame.mosaic_dn.dtype.kind == "f"
    values = frame.mosaic_dn if is_float else as_uint16(frame)
    if frame.packed_axis is not None:
        if frame.cfa != RGGB or values.shape[0] % 2 or values.shape[1] % 2:
            raise InputError(f"{frame.source}: only an RGGB mosaic of even size can be packed.")
        planes = [values[row::2, column::2] for row, column in PLANE_SITES]
        values = np.stack(planes, frame.packed_axis)
    with path.open("wb") as file:
        np.save(file, np.ascontiguousarray(values))
        if frame.is_ours:
            file.write(describe(frame).encode())


def unpack(planes: Array, dtype: DTypeLike) -> Array:
    mosaic = np.empty((2 * planes.shape[1], 2 * planes.shape[2]), dtype)
    for plane, (row, column) in zip(planes, PLANE_SITES, strict=True):
        mosaic[row::2, column::2] = plane
    return mosaic
