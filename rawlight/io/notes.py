"""What rawlight knows of a frame, as JSON in the description of a file that it writes."""

import json
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawlight.arrays import on_host
from rawlight.colour import Colour
from rawlight.errors import InputError
from rawlight.frame import TURNS, Frame
from rawlight.sensor import MAX_WHITE_DN, as_level

NOTE_KEY, FORMAT_VERSION = "rawlight_format", 1
MAX_SITES = 400_000_000
_LEVELS = ("black_dn", "gain_dn_per_e", "read_noise_dn")


def describe(frame: Frame) -> str:
    keys = (*_LEVELS, "cfa", "white_dn", "iso", "orientation", "crop_xywh", "camera", "history")
    note = {NOTE_KEY: FORMAT_VERSION} | {key: getattr(frame, key) for key in keys}
    if colour := frame.colour:
        note["colour"] = [colour.filters, colour.camera_from_xyz.tolist(), colour.neutral.tolist()]
    return json.dumps(note, default=lambda value: value.tolist())  # NumPy's numbers


def as_described(frame: Frame, description: object, place: object) -> Frame:
    """`frame` with what its file's description says. One that is not ours says nothing."""
    if not isinstance(description, str) or not description.startswith(f'{{"{NOTE_KEY}"'):
        return frame
    try:
        # Earlier releases put a number into the words of `Doubt.READ_NOISE`.
        note = json.loads(re.sub(r"(?<=the read noise), \S+ DN,", "", description))
        if note[NOTE_KEY] > FORMAT_VERSION:
            raise InputError(f"{place}: has a later format. Upgrade rawlight to read it.")
        TURNS[note["orientation"]]
        fields: dict[str, Any] = {
            key: note[key] for key in ("white_dn", "iso", "orientation", "camera")
        }
        fields |= {key: None if note[key] is None else as_level(note[key]) for key in _LEVELS}
        fields |= {key: note[key] and tuple(note[key]) for key in ("cfa", "crop_xywh")}
        if colour := note.get("colour"):
            fields["colour"] = Colour(colour[0], np.array(colour[1]), np.array(colour[2]))
        return replace(frame, **fields, is_ours=True, history=tuple(note["history"]))
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{place}: rawlight's description in it is damaged ({error}).") from None


def check_size(shape: tuple[int, ...], place: object) -> None:
    if not 0 < math.prod(shape) <= MAX_SITES:
        raise InputError(f"{place}: has the shape {shape}; expected 1 to {MAX_SITES:,} pixels.")


def as_uint16(frame: Frame) -> NDArray[np.uint16]:
    mosaic = on_host(frame.mosaic_dn)
    if mosaic.ndim != 2 or not (mosaic.min() >= 0 and mosaic.max() <= MAX_WHITE_DN):
        raise InputError(f"{frame.source}: only one mosaic of 0 to 65,535 DN can be written.")
    if mosaic.dtype.kind == "f":
        return np.rint(mosaic, out=np.empty(mosaic.shape, np.uint16), casting="unsafe")
    return np.ascontiguousarray(mosaic, dtype=np.uint16)
