"""A mosaic, with all that its file says of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from rawlight.arrays import Array, Level
from rawlight.colour import FILTERS, Colour
from rawlight.errors import InputError
from rawlight.sensor import Sensor, as_level

Pattern = tuple[str, ...]  # the rows of the colour filters' tile, such as ("RG", "GB")
RGGB: Pattern = ("RG", "GB")

# For each EXIF orientation: whether to flip the rows, flip the columns, and then transpose.
TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


class Doubt(Enum):
    """Why a frame's electrons are not a real camera's. Its `history` stores these values."""

    SIMULATED = "simulated from sRGB"
    ROUGH = "the sensor's figures are rough"
    ILLUSTRATIVE = "the sensor's figures are illustrative"
    READ_NOISE = "the read noise is a rough estimate from this frame"


@dataclass(frozen=True, eq=False)
class Frame:
    """Whatever the file does not say is None. Tiles start at the mosaic's first pixel."""

    mosaic_dn: Array = field(repr=False)  # (rows, columns): the visible area, as it is stored
    cfa: Pattern | None = None  # None for monochrome
    black_dn: Level | None = None
    white_dn: int | None = None
    gain_dn_per_e: Level | None = None
    read_noise_dn: Level | None = None
    iso: float | None = None
    orientation: int = 1
    crop_xywh: tuple[int, int, int, int] | None = None  # the camera's JPEG, before it is turned
    colour: Colour | None = field(default=None, repr=False)
    camera: str | None = None
    is_ours: bool = False  # made by rawlight, so its levels are true whatever a profile says
    history: tuple[str, ...] = ()  # what rawlight did to make it, and on what assumptions
    packed_axis: int | None = None  # for an array that was stored as four planes
    colour_tags: tuple[Any, ...] = field(default=(), repr=False)  # a DNG's own, to write again
    source: str = "the frame"  # for messages

    @property
    def cfa_name(self) -> str | None:
        """Row after row, such as RGGB."""
        return "".join(self.cfa) if self.cfa else None

    @property
    def doubts(self) -> list[Doubt]:
        return [doubt for doubt in Doubt if doubt.value in self.history]

    def recorded(self, mosaic_dn: Array, sensor: Sensor, *history: str) -> "Frame":
        """Other content, from that sensor."""
        return replace(
            self,
            mosaic_dn=mosaic_dn,
            black_dn=sensor.black_dn,
            white_dn=int(sensor.white_dn),
            gain_dn_per_e=sensor.gain_dn_per_e,
            read_noise_dn=sensor.read_noise_dn,
            is_ours=True,
            history=(*self.history, *history),
        )

    def with_crop(self, x: int, y: int, width: int, height: int) -> "Frame":
        """With the part of that crop which lies in the mosaic, unless that is all or nothing."""
        rows, columns = self.mosaic_dn.shape
        x1, y1, x2, y2 = max(x, 0), max(y, 0), min(x + width, columns), min(y + height, rows)
        is_part = x1 < x2 and y1 < y2 and (x2 - x1, y2 - y1) != (columns, rows)
        return replace(self, crop_xywh=(x1, y1, x2 - x1, y2 - y1) if is_part else None)

    def upright(self, size_wh: tuple[int, int] | None = None) -> "Frame":
        """Cropped and turned as the camera's JPEG is shown, so that its boxes fit pixel for pixel.

        With the JPEG's upright `size_wh`, the crop is that much of the middle, unless the file's
        own has that size. The pattern and the levels turn with the mosaic.
        """
        flip_rows, flip_columns, transpose = TURNS[self.orientation]
        height, width = self.mosaic_dn.shape
        x, y, w, h = self.crop_xywh or (0, 0, width, height)
        if size_wh is not None and (
            wanted := tuple(map(int, size_wh))[:: -1 if transpose else 1]
        ) != (w, h):
            w, h = wanted
            x, y = (width - w) // 2, (height - h) // 2
            if min(x, y) < 0 or min(w, h) < 1:
                raise InputError(
                    f"{self.source}: a picture of {size_wh[0]}x{size_wh[1]} does not fit in it. Is "
                    "that the upright size of this frame's JPEG?"
                )
        down, right = (-1 if flip_rows else 1), (-1 if flip_columns else 1)
        rows, columns = np.arange(y, y + h)[::down].copy(), np.arange(x, x + w)[::right].copy()

        def turned(tile: Any) -> Any:
            tile = np.roll(tile, (-rows[0], -columns[0]), axis=(0, 1))  # to the picture's corner
            tile = tile[np.ix_(down * np.arange(tile.shape[0]), right * np.arange(tile.shape[1]))]
            return tile.T if transpose else tile

        def level(value: Level | None) -> Level | None:
            return value if value is None or np.ndim(value) == 0 else as_level(turned(value))

        mosaic = self.mosaic_dn[rows][:, columns]
        return replace(
            self,
            mosaic_dn=mosaic.T if transpose else mosaic,
            cfa=self.cfa and tuple(map("".join, turned(list(map(list, self.cfa))))),
            black_dn=level(self.black_dn),
            gain_dn_per_e=level(self.gain_dn_per_e),
            read_noise_dn=level(self.read_noise_dn),
            orientation=1,
            crop_xywh=None,
        )


def parse_pattern(name: str) -> Pattern:
    """A square tile from its letters.

    >>> parse_pattern("gbrg")
    ('GB', 'RG')
    """
    side = math.isqrt(len(name))
    if side < 2 or side**2 != len(name) or not set(name.upper()) <= set(FILTERS):
        raise InputError(f"The colour pattern is {name!r}; expected a square, such as RGGB.")
    return tuple(name.upper()[start : start + side] for start in range(0, len(name), side))


def by_filter(cfa: Pattern, values: Mapping[str, float]) -> Level:
    """The tile in which each pixel has its filter's value."""
    return as_level([[values[name] for name in row] for row in cfa])


def filters_of(cfa: Pattern) -> str:
    return "".join(name for name in FILTERS if name in "".join(cfa))


def mean_by_filter(cfa: Pattern | None, level: Level) -> dict[str, float]:
    """The level's mean over each filter's pixels. Monochrome has the one filter W."""
    letters, tile = np.array(list(map(list, cfa or ("W",)))), np.atleast_2d(np.asarray(level))
    shape = np.lcm(letters.shape, tile.shape)
    letters, tile = (np.tile(each, shape // each.shape) for each in (letters, tile))
    return {name: float(tile[letters == name].mean()) for name in filters_of(cfa or ("W",))}
