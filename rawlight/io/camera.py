"""Cameras' RAW files, through LibRaw."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rawpy
from numpy.typing import NDArray

from rawlight.colour import Colour
from rawlight.errors import InputError
from rawlight.frame import TURNS, Frame, Pattern
from rawlight.io import dng
from rawlight.io.notes import check_size
from rawlight.sensor import as_level

_PERIODS = (1, 2, 4, 6, 8, 16)  # of the patterns that LibRaw knows


def read_camera(path: Path) -> Frame:
    tags = dng.read_tags(path)
    if tags.end_of_data > path.stat().st_size:  # LibRaw would fill in the rest for some formats
        raise InputError(f"{path}: is cut short. Copy it from the camera again.")
    try:
        with rawpy.imread(str(path)) as raw:
            check_size((raw.sizes.raw_height, raw.sizes.raw_width), path)
            return tags.added_to(
                _frame(raw, tags.planes, path), (raw.sizes.top_margin, raw.sizes.left_margin)
            )
    except rawpy.LibRawFileUnsupportedError:
        raise InputError(
            f"{path}: is cut short, or is no RAW file that LibRaw knows. For a very new camera, "
            "convert it to DNG first."
        ) from None
    except (rawpy.LibRawError, NotImplementedError, LookupError, ValueError) as error:
        raise InputError(
            f"{path}: is cut short, damaged, or stored in a way that LibRaw cannot read ({error}). "
            "Copy it again, or convert it to an uncompressed DNG."
        ) from None


def _frame(raw: Any, planes: str | None, path: Path) -> Frame:
    if raw.raw_type != rawpy.RawType.Flat:
        raise InputError(
            f"{path}: has every colour at each pixel, as a linear DNG does, so its noise is no "
            "longer the sensor's. Give the camera's original file, or a DNG of its mosaic."
        )
    sizes, mosaic = raw.sizes, raw.raw_image_visible.copy()
    flip = (bool(sizes.flip & 2), bool(sizes.flip & 1), bool(sizes.flip & 4))
    frame = Frame(
        mosaic,
        black_dn=float(raw.black_level_per_channel[0]),
        white_dn=int(raw.white_level),
        iso=float(raw.other.iso_speed) or None,
        orientation=next(number for number, turn in TURNS.items() if turn == flip),
    )
    x, y = sizes.crop_left_margin - sizes.left_margin, sizes.crop_top_margin - sizes.top_margin
    frame = frame.with_crop(x, y, sizes.crop_width, sizes.crop_height)
    if raw.num_colors == 1:
        return frame
    channels = _tile(raw.raw_colors_visible, path)
    # LibRaw names a DNG's planes by their number alone. A fourth of three is the second green.
    letters = planes + planes[1:2] if planes else raw.color_desc.decode()
    letters = letters[:4].replace("E", "C")  # DNG has no emerald, which is near cyan
    cfa = tuple("".join(letters[channel] for channel in row) for row in channels)
    black = as_level(np.array(raw.black_level_per_channel)[channels])  # by colour, not by position
    return replace(frame, cfa=cfa, black_dn=black, colour=_colour(raw, letters, cfa))


def _tile(channels: NDArray[np.uint8], path: Path) -> NDArray[np.uint8]:
    """The smallest that repeats from the visible area's corner, which `raw_pattern` ignores."""
    corner = channels[: 2 * math.lcm(*_PERIODS), : 2 * math.lcm(*_PERIODS)]
    down, across = (
        next((n for n in _PERIODS if (lines[n:] == lines[:-n]).all()), 0)
        for lines in (corner, corner.T)
    )
    if not (down and across):
        raise InputError(f"{path}: its colour filters do not repeat in a tile.")
    return corner[:down, :across].copy()


def _colour(raw: Any, letters: str, cfa: Pattern) -> Colour:
    filters = "".join(name for name in dict.fromkeys(letters) if name in "".join(cfa))
    own = [letters.index(name) for name in filters]
    balances = (
        np.array(each)[own] for each in (raw.camera_whitebalance, raw.daylight_whitebalance)
    )
    gains = next((each for each in balances if (each > 0).all()), np.ones(len(own)))
    neutral = gains.min() / gains
    if (embedded := np.array(raw.color_matrix, dtype=np.float64)[:, own]).any():
        return Colour.of(filters, np.linalg.pinv(embedded).astype(np.float64), neutral)
    if (listed := np.array(raw.rgb_xyz_matrix, dtype=np.float64)[own]).any(axis=1).all():
        return Colour(filters, listed, neutral)
    return replace(Colour.ideal(filters), neutral=neutral)
