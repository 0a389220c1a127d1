"""What a DNG's tags say better than LibRaw does, or that LibRaw does not pass on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rawlight.colour import FILTERS
from rawlight.errors import InputError
from rawlight.frame import Frame, by_filter
from rawlight.io.notes import as_described
from rawlight.io.tags import COLOUR_CODES, Code, Tags
from rawlight.sensor import as_level


@dataclass(frozen=True)
class Dng:
    path: Path
    tags: Tags
    margins_yx: tuple[int, int]  # LibRaw's

    def letters(self, channels: NDArray[np.uint8]) -> dict[int, str]:
        """The filter of each channel in LibRaw's tile, which names them by their number alone."""
        codes = self._tile(Code.CFA_PATTERN, Code.CFA_REPEAT).astype(int)
        shape = np.lcm(codes.shape, channels.shape)
        sites = (np.tile(each, shape // each.shape).ravel().tolist() for each in (channels, codes))
        pairs = sorted(set(zip(*sites, strict=True)))
        if len(pairs) > len(dict(pairs)):
            raise InputError(
                f"{self.path}: LibRaw cannot read its colour pattern of {codes.shape}, such as "
                "quad Bayer. Save the mosaic as a 16-bit TIFF or a .npy, and give --cfa."
            )
        return {channel: FILTERS[code] for channel, code in pairs}

    def completed(self, frame: Frame) -> Frame:
        frame = self._with_noise(self._with_black(self._with_crop(frame)))
        if Code.COLOR_MATRIX in self.tags:
            own = (self.tags.by_code[code] for code in COLOUR_CODES if code in self.tags)
            frame = replace(frame, colour_tags=tuple(own))
        # The tags win where another program may have edited them. They hold the noise less well.
        noted = as_described(frame, self.tags.value(Code.DESCRIPTION), self.path)
        keys = ("is_ours", "history", "colour", "gain_dn_per_e", "read_noise_dn")
        return replace(frame, **{key: getattr(noted, key) for key in keys})

    @property
    def _shift_yx(self) -> NDArray[np.int64]:
        """LibRaw may move the visible area's corner in from the active area's, where tags start."""
        return (self.margins_yx - self.tags.numbers(Code.ACTIVE_AREA, 0, 0)[:2]).astype(np.int64)

    def _tile(self, values: Code, repeat: Code) -> NDArray[np.float64]:
        tile = self.tags.numbers(values).reshape(self.tags.numbers(repeat, 1, 1).astype(int))
        return np.roll(tile, tuple(-self._shift_yx), axis=(0, 1))

    def _with_crop(self, frame: Frame) -> Frame:
        """LibRaw moves an odd origin, which would shift every box by a pixel."""
        if Code.CROP_SIZE not in self.tags:
            return frame
        origin = self.tags.numbers(Code.CROP_ORIGIN, 0, 0) - self._shift_yx[::-1]
        x, y, width, height = map(round, [*origin, *self.tags.numbers(Code.CROP_SIZE)])
        return frame.with_crop(x, y, width, height)

    def _with_black(self, frame: Frame) -> Frame:
        """LibRaw rounds the levels down, and keeps only the least of a tile larger than 2x2."""
        if len(self.tags.numbers(Code.BLACK)) != self.tags.numbers(Code.BLACK_REPEAT, 1, 1).prod():
            return frame
        deltas = (self.tags.numbers(c, 0).mean() for c in (Code.BLACK_DELTA_H, Code.BLACK_DELTA_V))
        levels = self._tile(Code.BLACK, Code.BLACK_REPEAT) + sum(deltas)
        return replace(frame, black_dn=as_level(levels))

    def _with_noise(self, frame: Frame) -> Frame:
        """On a scale of 0 to 1, NoiseProfile gives the variance as `slope * signal + offset`."""
        profile = self.tags.numbers(Code.NOISE_PROFILE)
        planes = frame.colour.filters if frame.colour else "W"
        if len(profile) not in (2, 2 * len(planes)) or not np.isfinite(profile).all():
            return frame
        slopes, offsets = np.resize(profile, (len(planes), 2)).T
        if slopes.min() <= 0:
            return frame
        gain, noise = (
            by_filter(frame.cfa or ("W",), dict(zip(planes, values * span_dn(frame), strict=True)))
            for values in (slopes, np.sqrt(offsets.clip(min=0)))
        )
        # Some makers give an offset of 0 or less, which says nothing of the read noise.
        return replace(frame, gain_dn_per_e=gain, read_noise_dn=noise if np.any(noise) else None)


def span_dn(frame: Frame) -> float:
    """What DNG scales to 1: from the highest black level to white."""
    assert frame.white_dn is not None
    assert frame.black_dn is not None
    return frame.white_dn - float(np.max(frame.black_dn))
