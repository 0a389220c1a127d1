"""Writing DNG, and reading the tags that LibRaw does not pass on. Names are the specification's."""

import logging
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import ArrayLike, NDArray

from rawlight.arrays import spread
from rawlight.colour import FILTERS, Colour
from rawlight.errors import InputError
from rawlight.frame import Frame, by_filter, filters_of, mean_by_filter
from rawlight.io.notes import as_described, as_uint16, describe
from rawlight.sensor import as_level

# It logs whatever is unusual in a maker's tags.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

DESCRIPTION, MAKE, MODEL, ORIENTATION, EXIF, ISO = 270, 271, 272, 274, 34665, 34855
SAMPLE_FORMAT, _FLOAT = 339, 3
CFA_REPEAT, CFA_PATTERN, CFA_PLANE_COLOR = 33421, 33422, 50710
VERSION, BACKWARD_VERSION, CAMERA_MODEL = 50706, 50707, 50708
BLACK_REPEAT, BLACK, BLACK_DELTA_H, BLACK_DELTA_V, WHITE = 50713, 50714, 50715, 50716, 50717
CROP_ORIGIN, CROP_SIZE, ACTIVE_AREA = 50719, 50720, 50829
COLOR_MATRIX, AS_SHOT_NEUTRAL, ILLUMINANT, NOISE_PROFILE = 50721, 50728, 50778, 51041
# Matrices, calibrations, balances, baseline exposure, illuminants, and the embedded profile.
_COLOUR_TAGS = (
    *range(50721, 50731),
    50778,
    50779,
    50931,
    50932,
    *range(50936, 50943),
    50964,
    50965,
    50981,
    50982,
)
_WANTED = {*_COLOUR_TAGS, DESCRIPTION, MODEL, EXIF, ISO, CFA_PLANE_COLOR, VERSION, CAMERA_MODEL}
_WANTED |= {CROP_ORIGIN, CROP_SIZE, CFA_REPEAT, CFA_PATTERN, SAMPLE_FORMAT}
_WANTED |= {BLACK_REPEAT, BLACK, BLACK_DELTA_H, BLACK_DELTA_V, ACTIVE_AREA, NOISE_PROFILE}
_CFA, _LINEAR_RAW, _D65 = 32803, 34892, 21
_MIN_SIDE = 22  # LibRaw opens nothing smaller
_DENOMINATOR = 10_000


@dataclass(frozen=True)
class Tag:
    code: int
    kind: int  # TIFF's type
    count: int
    value: Any

    def for_tifffile(self) -> Any:
        value = self.value.encode() if isinstance(self.value, str) else self.value  # DNG has UTF-8
        return self.code, self.kind, self.count, value, True

    def numbers(self) -> NDArray[np.float64]:
        values = np.ravel(list(self.value) if isinstance(self.value, bytes) else self.value)
        is_fraction = self.kind in (tifffile.DATATYPE.RATIONAL, tifffile.DATATYPE.SRATIONAL)
        return values[::2] / values[1::2].clip(min=1) if is_fraction else values.astype(np.float64)


@dataclass(frozen=True)
class Tags:
    """Those of the first directory, under those of the one with the sensor's data."""

    path: Path
    by_code: Mapping[int, Tag] = field(default_factory=dict)
    is_raw: bool = False
    end_of_data: int = 0

    @property
    def planes(self) -> str | None:
        """A DNG's filters, in the order of its matrices."""
        tag = self.by_code.get(CFA_PLANE_COLOR)
        return "".join(FILTERS[int(code) % len(FILTERS)] for code in tag.numbers()) if tag else None

    def added_to(self, frame: Frame, margins_yx: tuple[int, int]) -> Frame:
        tags = self.by_code
        exif = tags[EXIF].value if EXIF in tags and isinstance(tags[EXIF].value, dict) else {}
        iso = tags[ISO].numbers() if ISO in tags else np.ravel(exif.get("ISOSpeedRatings", 0))
        names = (str(tags[code].value).strip() for code in (CAMERA_MODEL, MODEL) if code in tags)
        frame = replace(frame, iso=frame.iso or float(iso[0]) or None, camera=next(names, None))
        if VERSION not in tags:
            return frame
        if SAMPLE_FORMAT in tags and _FLOAT in tags[SAMPLE_FORMAT].numbers():
            raise InputError(
                f"{self.path}: holds floating-point numbers, as a merged or denoised frame does, "
                "and not the sensor's own. Give one of the camera's original files."
            )
        own_colour = tuple(tags[code] for code in _COLOUR_TAGS if code in tags)
        frame = replace(frame, colour_tags=own_colour if COLOR_MATRIX in tags else ())
        # LibRaw may move the visible area's corner in from the active area's, where tags start.
        corner = tags[ACTIVE_AREA].numbers()[:2] if ACTIVE_AREA in tags else np.zeros(2)
        down, across = (margins_yx - corner).astype(int).tolist()
        frame = self._with_noise(
            self._with_black(self._with_crop(frame, down, across), down, across)
        )
        self._check_pattern(frame, down, across)
        noted = as_described(
            frame, tags[DESCRIPTION].value if DESCRIPTION in tags else "", self.path
        )
        # The tags win where another program may have edited them. They hold the noise less well.
        keys = ("is_ours", "history", "colour", "gain_dn_per_e", "read_noise_dn")
        return replace(frame, **{key: getattr(noted, key) for key in keys})

    def _check_pattern(self, frame: Frame, down: int, across: int) -> None:
        """LibRaw gives a wrong pattern for one that it cannot hold, such as quad Bayer."""
        if not (frame.cfa and {CFA_REPEAT, CFA_PATTERN} <= (tags := self.by_code).keys()):
            return
        codes = tags[CFA_PATTERN].numbers().reshape(tags[CFA_REPEAT].numbers().astype(int))
        stated = as_level(np.roll(codes, (-down, -across), (0, 1)))
        found = [[FILTERS.index(name) for name in row] for row in frame.cfa]
        corner = np.zeros(np.lcm(codes.shape, np.shape(found)))
        if np.any(spread(stated, corner) != spread(found, corner)):
            raise InputError(
                f"{self.path}: LibRaw cannot read its colour pattern of {codes.shape}. Save the "
                "mosaic as a 16-bit TIFF or a .npy, and give --cfa."
            )

    def _with_crop(self, frame: Frame, down: int, across: int) -> Frame:
        """LibRaw moves an odd origin, which would shift every box by a site."""
        if CROP_SIZE not in (tags := self.by_code):
            return frame
        origin = tags[CROP_ORIGIN].numbers() if CROP_ORIGIN in tags else np.zeros(2)
        x, y, w, h = (
            np.rint([*(origin - (across, down)), *tags[CROP_SIZE].numbers()]).astype(int).tolist()
        )
        return frame.with_crop(x, y, w, h)

    def _with_black(self, frame: Frame, down: int, across: int) -> Frame:
        """LibRaw rounds the levels down, and keeps only the least of a tile larger than 2x2."""
        tags = self.by_code
        if BLACK not in tags:
            return frame
        shape = (
            tags[BLACK_REPEAT].numbers().astype(int) if BLACK_REPEAT in tags else np.ones(2, int)
        )
        if len(levels := tags[BLACK].numbers()) != shape.prod():
            return frame
        levels += sum(tags[c].numbers().mean() for c in (BLACK_DELTA_H, BLACK_DELTA_V) if c in tags)
        tile = np.roll(levels.reshape(shape), (-down, -across), axis=(0, 1))
        return replace(frame, black_dn=as_level(tile))

    def _with_noise(self, frame: Frame) -> Frame:
        """On a scale of 0 to 1, NoiseProfile gives the variance as `slope * signal + offset`."""
        if NOISE_PROFILE not in (tags := self.by_code):
            return frame
        pairs = tags[NOISE_PROFILE].numbers()
        planes = self.planes or "RGB"
        by_colour = (
            len(pairs) > 2
            and frame.cfa
            and set(planes[: len(pairs) // 2]) >= set("".join(frame.cfa))
        )
        if not (
            (len(pairs) == 2 or by_colour) and (pairs[::2] > 0).all() and np.isfinite(pairs).all()
        ):
            return frame
        slope, offset = (
            by_filter(frame.cfa, dict(zip(planes, each, strict=False)))
            if frame.cfa and by_colour
            else each[0]
            for each in (pairs[::2], pairs[1::2].clip(min=0))
        )
        span = _span_dn(frame)
        gain, noise = as_level(np.multiply(slope, span)), as_level(np.sqrt(offset) * span)
        # Some makers give 0 or less, which says nothing of the read noise.
        return replace(frame, gain_dn_per_e=gain, read_noise_dn=noise if np.any(noise) else None)


def read_tags(path: Path) -> Tags:
    """Empty for a file that is not built on TIFF, or too damaged: LibRaw then has the last word."""
    try:
        with tifffile.TiffFile(path) as file:
            first: Any = file.pages.first
            pages = [first, *(first.pages or ())]
            raws = [p for p in pages if p.photometric in (_CFA, _LINEAR_RAW) and not p.is_reduced]
            tags = {
                tag.code: Tag(tag.code, int(tag.dtype), tag.count, tag.value)
                for page in [first, *raws[:1]]
                for tag in page.tags
                if tag.code in _WANTED
            }
            extents = (zip(p.dataoffsets, p.databytecounts, strict=False) for p in raws[:1])
            end = max((start + size for extent in extents for start, size in extent), default=0)
            return Tags(path, tags, bool(raws), end)
    except (tifffile.TiffFileError, LookupError, TypeError, ValueError, struct.error):
        return Tags(path)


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
        photometric=_CFA,
        subfiletype=0,
        description=describe(frame),
        software="rawlight",
        metadata=None,
        extratags=[tag.for_tifffile() for tag in _tags(frame)],
    )
    if not frame.cfa:  # monochrome is linear with one sample, which tifffile refuses to write
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags["PhotometricInterpretation"].overwrite(_LINEAR_RAW)


def _tags(frame: Frame) -> Iterator[Tag]:
    yield _whole(VERSION, "BYTE", [1, 4, 0, 0])
    yield _whole(BACKWARD_VERSION, "BYTE", [1, 1, 0, 0])
    # Not the camera's own make, for which readers would apply its quirks a second time.
    camera = frame.camera or "unknown"
    for code, text in ((MAKE, "rawlight"), (MODEL, camera), (CAMERA_MODEL, camera)):
        yield Tag(code, tifffile.DATATYPE.ASCII, 0, text)
    yield _whole(ORIENTATION, "SHORT", [frame.orientation])
    if frame.iso:
        yield _whole(ISO, "SHORT" if frame.iso < 2**16 else "LONG", [round(frame.iso)])
    black = np.atleast_2d(np.asarray(frame.black_dn))
    yield _whole(BLACK_REPEAT, "SHORT", black.shape)
    yield (
        _fractions(BLACK, "RATIONAL", black) if (black % 1).any() else _whole(BLACK, "LONG", black)
    )
    yield _whole(WHITE, "LONG", [frame.white_dn or 0])
    if frame.crop_xywh:
        yield _whole(CROP_ORIGIN, "LONG", frame.crop_xywh[:2])
        yield _whole(CROP_SIZE, "LONG", frame.crop_xywh[2:])
    colour = frame.colour or Colour.ideal(filters_of(frame.cfa or ("W",)))
    if frame.cfa:
        yield _whole(CFA_REPEAT, "SHORT", [len(frame.cfa), len(frame.cfa[0])])
        yield _whole(CFA_PATTERN, "BYTE", [FILTERS.index(name) for name in "".join(frame.cfa)])
        yield _whole(CFA_PLANE_COLOR, "BYTE", [FILTERS.index(name) for name in colour.filters])
        yield from frame.colour_tags or _colour_tags(colour)
    if frame.gain_dn_per_e is not None and frame.read_noise_dn is not None:
        span = _span_dn(frame)
        levels = (mean_by_filter(frame.cfa, v) for v in (frame.gain_dn_per_e, frame.read_noise_dn))
        gains, noises = (
            np.array([each[name] for name in colour.filters]) / span for each in levels
        )
        profile = np.column_stack([gains, noises**2]).ravel().tolist()
        yield Tag(NOISE_PROFILE, tifffile.DATATYPE.DOUBLE, len(profile), profile)


def _colour_tags(colour: Colour) -> Iterator[Tag]:
    yield _fractions(COLOR_MATRIX, "SRATIONAL", colour.camera_from_xyz)
    yield _whole(ILLUMINANT, "SHORT", [_D65])
    yield _fractions(AS_SHOT_NEUTRAL, "RATIONAL", colour.neutral)


def _span_dn(frame: Frame) -> float:
    """What DNG scales to 1: from the highest black level to white."""
    assert frame.white_dn is not None
    assert frame.black_dn is not None
    return frame.white_dn - float(np.max(frame.black_dn))


def _whole(code: int, kind: str, values: ArrayLike) -> Tag:
    numbers = np.ravel(values).astype(int).tolist()
    return Tag(code, tifffile.DATATYPE[kind], len(numbers), numbers)


def _fractions(code: int, kind: str, values: ArrayLike) -> Tag:
    tops = np.rint(np.ravel(values) * _DENOMINATOR).astype(int).tolist()
    return Tag(
        code, tifffile.DATATYPE[kind], len(tops), [n for t in tops for n in (t, _DENOMINATOR)]
    )
