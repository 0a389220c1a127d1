"""Cameras' RAW files, through LibRaw."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rawpy
import tifffile
from numpy.typing import NDArray

from rawlight.colour import Colour
from rawlight.errors import InputError
from rawlight.frame import TURNS, Frame
from rawlight.io.dng_reading import Dng
from rawlight.io.notes import check_size
from rawlight.io.tags import Code, Tags, read_tags
from rawlight.sensor import as_level

_PERIODS = (1, 2, 4, 6, 8, 16)  # of the patterns that LibRaw knows
_DNG_COMPRESSIONS = (1, 7, 34892)  # that LibRaw reads whole numbers from: none, and both JPEGs
_COMPRESSION_NAMES = {8: "Deflate", 9: "VC-5", 52546: "JPEG XL"}  # as the DNG standard has them
_FLOAT = 3  # a SampleFormat
_IS_DEMOSAICED = (
    "has every colour at each pixel, as a linear DNG does, so its noise is no longer the sensor's. "
    "Give the camera's original file, or a DNG of its mosaic."
)


def read_camera(path: Path) -> Frame:
    tags = read_tags(path)
    if tags.end_of_data > path.stat().st_size:  # LibRaw would fill in the rest for some formats
        raise InputError(f"{path}: is cut short. Copy it from the camera again.")
    if is_dng := Code.DNG_VERSION in tags and tags.is_raw:
        _check_dng(path, tags)
    try:
        with rawpy.imread(str(path)) as raw:
            check_size((raw.sizes.raw_height, raw.sizes.raw_width), path)
            margins = (raw.sizes.top_margin, raw.sizes.left_margin)
            dng = Dng(path, tags, margins) if is_dng else None
            frame = _with_names(_frame(raw, dng, path), tags)
        return dng.completed(frame) if dng else frame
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


def _check_dng(path: Path, tags: Tags) -> None:
    """By its tags, since LibRaw fails on some of these as it does on a damaged file."""
    if tags.numbers(Code.SAMPLES_PER_PIXEL, 1)[0] > 2:  # some mosaics have two exposures
        raise InputError(f"{path}: {_IS_DEMOSAICED}")
    if _FLOAT in tags.numbers(Code.SAMPLE_FORMAT):
        raise InputError(
            f"{path}: holds floating-point numbers, as a merged or denoised frame does, and not "
            "the sensor's own. Give one of the camera's original files."
        )
    if (code := int(tags.numbers(Code.COMPRESSION, 1)[0])) not in _DNG_COMPRESSIONS:
        names = {each.value: each.name for each in tifffile.COMPRESSION} | _COMPRESSION_NAMES
        raise InputError(
            f"{path}: is compressed with {names.get(code, f'method {code}')}, which LibRaw cannot "
            "read. Save it as a DNG that is uncompressed, or compressed with lossless JPEG."
        )


def _with_names(frame: Frame, tags: Tags) -> Frame:
    """LibRaw misses an ISO in the first directory, and rawpy gives no camera."""
    exif = tags.value(Code.EXIF)
    in_exif = np.ravel(exif.get("ISOSpeedRatings", 0) if isinstance(exif, dict) else 0)
    iso = frame.iso or float(tags.numbers(Code.ISO, *in_exif)[0]) or None
    name = tags.value(Code.CAMERA_MODEL) or tags.value(Code.MODEL)
    return replace(frame, iso=iso, camera=str(name).strip() if name else None)


def _frame(raw: Any, dng: Dng | None, path: Path) -> Frame:
    if raw.raw_type != rawpy.RawType.Flat:
        raise InputError(f"{path}: {_IS_DEMOSAICED}")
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
    named = raw.color_desc.decode().replace("E", "C")  # DNG has no emerald, which is near cyan
    letters = dng.letters(channels) if dng else {int(c): named[c] for c in np.unique(channels)}
    cfa = tuple("".join(letters[channel] for channel in row) for row in channels)
    black = as_level(np.array(raw.black_level_per_channel)[channels])  # by colour, not by position
    return replace(frame, cfa=cfa, black_dn=black, colour=_colour(raw, letters))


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


def _colour(raw: Any, letters: dict[int, str]) -> Colour:
    """`letters` is by channel, in order. Two greens are one filter, with the first one's data."""
    filters = "".join(dict.fromkeys(letters.values()))
    own = [next(c for c, letter in letters.items() if letter == name) for name in filters]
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
