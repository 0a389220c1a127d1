"""Writing a frame as DNG."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import ArrayLike

from rawlight.colour import FILTERS, Colour
from rawlight.errors import InputError
from rawlight.frame import Frame, filters_of, mean_by_filter
from rawlight.io.dng_reading import span_dn
from rawlight.io.notes import as_uint16, describe
from rawlight.io.tags import CFA, LINEAR_RAW, Code, Tag

_D65 = 21  # a CalibrationIlluminant
_MIN_SIDE = 22  # LibRaw opens nothing smaller
_DENOMINATOR = 10_000


def write_dng(frame: Frame, path: Path) -> None:
    """Uncompressed, with the pattern, levels, orientation, crop, colour data and noise."""
    if frame.black_dn is None or frame.white_dn is None:
        raise InputError(f"{frame.source}: a DNG needs its black and white levels.")
    mosaic = as_uint16(frame)
    if min(mosaic.shape) < _MIN_SIDE:
        raise InputError(
            f"{frame.source}: is under {_MIN_SIDE} px, too small for DNG. Write a PNG."
        )
    tifffile.imwrite(
        path,
        mosaic,
        photometric=CFA,
        subfiletype=0,
        description=describe(frame),
        software="rawlight",
        metadata=None,
        extratags=list(map(_for_tifffile, _tags(frame))),
    )
    if not frame.cfa:  # monochrome is linear with one sample, which tifffile refuses to write
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags["PhotometricInterpretation"].overwrite(LINEAR_RAW)


def _tags(frame: Frame) -> Iterator[Tag]:
    yield _whole(Code.DNG_VERSION, "BYTE", [1, 4, 0, 0])
    yield _whole(Code.BACKWARD_VERSION, "BYTE", [1, 1, 0, 0])
    # Not the camera's own make, for which readers would apply its quirks a second time.
    camera = frame.camera or "unknown"
    for code, text in ((Code.MAKE, "rawlight"), (Code.MODEL, camera), (Code.CAMERA_MODEL, camera)):
        yield Tag(code, tifffile.DATATYPE.ASCII, 0, text)
    yield _whole(Code.ORIENTATION, "SHORT", [frame.orientation])
    if frame.iso:
        yield _whole(Code.ISO, "SHORT" if frame.iso < 2**16 else "LONG", [round(frame.iso)])
    black = np.atleast_2d(np.asarray(frame.black_dn))
    yield _whole(Code.BLACK_REPEAT, "SHORT", black.shape)
    yield (
        _fractions(Code.BLACK, "RATIONAL", black)
        if (black % 1).any()
        else _whole(Code.BLACK, "LONG", black)
    )
    yield _whole(Code.WHITE, "LONG", [frame.white_dn or 0])
    if frame.crop_xywh:
        yield _whole(Code.CROP_ORIGIN, "LONG", frame.crop_xywh[:2])
        yield _whole(Code.CROP_SIZE, "LONG", frame.crop_xywh[2:])
    colour = frame.colour or Colour.ideal(filters_of(frame.cfa or ("W",)))
    if frame.cfa:
        yield _whole(Code.CFA_REPEAT, "SHORT", [len(frame.cfa), len(frame.cfa[0])])
        yield _whole(Code.CFA_PATTERN, "BYTE", [FILTERS.index(name) for name in "".join(frame.cfa)])
        yield _whole(Code.CFA_PLANE_COLOR, "BYTE", [FILTERS.index(name) for name in colour.filters])
        yield from frame.colour_tags or _colour_tags(colour)
    if frame.gain_dn_per_e is not None and frame.read_noise_dn is not None:
        span = span_dn(frame)
        levels = (mean_by_filter(frame.cfa, v) for v in (frame.gain_dn_per_e, frame.read_noise_dn))
        gains, noises = (
            np.array([each[name] for name in colour.filters]) / span for each in levels
        )
        profile = np.column_stack([gains, noises**2]).ravel().tolist()
        yield Tag(Code.NOISE_PROFILE, tifffile.DATATYPE.DOUBLE, len(profile), profile)


def _colour_tags(colour: Colour) -> Iterator[Tag]:
    yield _fractions(Code.COLOR_MATRIX, "SRATIONAL", colour.camera_from_xyz)
    yield _whole(Code.ILLUMINANT, "SHORT", [_D65])
    yield _fractions(Code.AS_SHOT_NEUTRAL, "RATIONAL", colour.neutral)


def _whole(code: int, kind: str, values: ArrayLike) -> Tag:
    numbers = np.ravel(values).astype(int).tolist()
    return Tag(code, tifffile.DATATYPE[kind], len(numbers), numbers)


def _fractions(code: int, kind: str, values: ArrayLike) -> Tag:
    tops = np.rint(np.ravel(values) * _DENOMINATOR).astype(int).tolist()
    return Tag(
        code, tifffile.DATATYPE[kind], len(tops), [n for t in tops for n in (t, _DENOMINATOR)]
    )


def _for_tifffile(tag: Tag) -> Any:
    value = tag.value.encode() if isinstance(tag.value, str) else tag.value  # DNG allows UTF-8
    return int(tag.code), tag.kind, tag.count, value, True
