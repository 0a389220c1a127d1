"""The sensor model: a file's numbers are `DN = gain * electrons + black + read noise`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rawlight.arrays import Array, Level, floats, on_host, spread
from rawlight.errors import InputError

MAX_WHITE_DN = 2**16 - 1
GAIN_MODES = ("fixed", "adjusted", "paper")
MIN_GAIN, MAX_GAIN = 1e-3, 1e6  # DN per electron; far outside any camera's
_MIN_PILE = 16  # pixels at one value; chance leaves fewer at the top of a histogram


@dataclass(frozen=True)
class Sensor:
    """A sensor at one setting. Where colours differ, a level is a tile such as `[[r, g], [g, b]]`.

    `read_noise_dn` is as measured on a dark frame, so it includes the rounding to whole DN.
    """

    gain_dn_per_e: Level
    read_noise_dn: Level
    black_dn: Level
    white_dn: int
    max_gain_dn_per_e: float | None = None
    read_noise_by_gain: tuple[tuple[float, float], ...] = ()  # (gain, DN), from a table by ISO

    def __post_init__(self) -> None:
        for name in ("gain_dn_per_e", "read_noise_dn", "black_dn"):
            object.__setattr__(self, name, as_level(getattr(self, name)))
        object.__setattr__(self, "read_noise_by_gain", tuple(map(tuple, self.read_noise_by_gain)))
        gain, noise, black = map(
            np.asarray, (self.gain_dn_per_e, self.read_noise_dn, self.black_dn)
        )
        if not (gain.min() >= MIN_GAIN and gain.max() <= MAX_GAIN):
            raise InputError(
                f"The gain is {gain.mean():g}; expected DN per electron, such as 0.25."
            )
        if not (1 <= self.white_dn <= MAX_WHITE_DN and float(self.white_dn).is_integer()):
            raise InputError(f"The white level is {self.white_dn:g}; expected whole DN to 65,535.")
        if not (noise.min() >= 0 and noise.max() <= MAX_WHITE_DN):
            raise InputError(f"The read noise is {noise.mean():g}; expected DN, such as 2.5.")
        if not (black.min() >= 0 and black.max() < self.white_dn):
            raise InputError(
                f"The black level is {black.mean():g}; expected 0 or more, and less than the "
                f"white level, {self.white_dn:g}."
            )
        if self.max_gain_dn_per_e is not None and not self.max_gain_dn_per_e >= MIN_GAIN:
            raise InputError(f"The highest gain is {self.max_gain_dn_per_e:g}; expected DN per e.")

    @property
    def read_noise_e(self) -> float:
        """The mean over colours."""
        return float(np.mean(self.read_noise_dn) / np.mean(self.gain_dn_per_e))

    @property
    def tile_columns(self) -> int:
        """After how many columns the gain and the black level repeat."""
        return math.lcm(
            *(np.shape(np.atleast_2d(v))[1] for v in (self.gain_dn_per_e, self.black_dn))
        )

    def in_gain_mode(self, mode: str, factor: float) -> "Sensor":
        """As it records `factor` times the light, in one of GAIN_MODES."""
        check_gain_mode(mode)
        if mode == "fixed":
            return self
        return (
            self.adjusted_for(factor) if mode == "adjusted" else self.adjusted_as_in_paper(factor)
        )

    def adjusted_for(self, factor: float) -> "Sensor":
        """With the gain that a camera would choose in `factor` times the light: up to its highest.

        The read noise is the table's if there is one, and otherwise stays the same in electrons.
        """
        check_factor(factor)
        if self.max_gain_dn_per_e is None:
            raise InputError(
                "Adjusting the gain needs the sensor's highest. Give --max-gain, or put "
                "max_gain_dn_per_e in the sensor file. For a locked gain, give --gain-mode fixed."
            )
        gain = float(np.mean(self.gain_dn_per_e))
        rise = max(1, min(1 / factor, self.max_gain_dn_per_e / gain))
        noise_rise = rise
        if self.read_noise_by_gain:
            gains, noises_dn = np.array(sorted(self.read_noise_by_gain)).T
            before, after = np.interp(np.log([gain, rise * gain]), np.log(gains), noises_dn / gains)
            noise_rise *= after / before if before else 1
        return replace(
            self,
            gain_dn_per_e=as_level(np.multiply(self.gain_dn_per_e, rise)),
            read_noise_dn=as_level(np.multiply(self.read_noise_dn, noise_rise)),
        )

    def adjusted_as_in_paper(self, factor: float) -> "Sensor":
        """With the gain divided by `factor` without limit, and the same read noise in DN.

        That shrinks the read noise in electrons by `factor`, which no real sensor does.
        """
        check_factor(factor)
        return replace(self, gain_dn_per_e=as_level(np.divide(self.gain_dn_per_e, factor)))


def as_level(values: ArrayLike) -> Level:
    """One float if all pixels agree, and otherwise a tile of tuples.

    >>> as_level([[2, 2], [2, 2]]), as_level([[1, 2]])
    (2.0, ((1.0, 2.0),))
    """
    tile = np.asarray(values, dtype=np.float64)
    if tile.ndim not in (0, 2) or tile.size == 0:
        raise InputError("A level is one number, or a tile of pixels such as [[r, g], [g, b]].")
    first = float(tile.flat[0])
    return first if tile.ndim == 0 or (tile == first).all() else tuple(map(tuple, tile.tolist()))


def check_gain_mode(mode: str) -> None:
    if mode not in GAIN_MODES:
        raise InputError(f"The gain mode is {mode!r}; expected one of {', '.join(GAIN_MODES)}.")


def check_factor(factor: float) -> None:
    if not 0 < factor <= 1:
        hint = f" For {factor:g} times less light, give {1 / factor:.3g}." if factor > 1 else ""
        raise InputError(
            f"The factor is {factor:g}; it must be above 0 and at most 1, as light can only be "
            f"taken away.{hint}"
        )


def clipping_dn(mosaic_dn: Array, sensor: Sensor, cfa: Sequence[str] | None = None) -> Level:
    """Where each pixel of the colour tile saturates: at white, or where its values pile up.

    Many cameras clip under the white level that they state, and some at another level for each
    colour. With no `cfa`, the tile is taken to be 2x2.
    """
    mosaic, half = on_host(mosaic_dn), (sensor.white_dn + np.max(sensor.black_dn)) / 2
    down, across = (len(cfa), len(cfa[0])) if cfa else (2, 2)
    levels = np.full((down, across), float(sensor.white_dn))
    for row, column in np.ndindex(down, across):
        sites = mosaic[..., row::down, column::across]
        counts = np.bincount(sites[sites > half].clip(max=sensor.white_dn).astype(np.int64))
        for value in np.flatnonzero(counts[: int(sensor.white_dn)] >= _MIN_PILE)[-1:]:
            under = counts[int(0.98 * value) : value].max(initial=0)  # values may be sparse
            # Noise thins out towards the top, and only clipping ends in a step. A few hot pixels
            # may lie above it.
            if counts[value] >= max(2 * under + _MIN_PILE, 10 * counts[value + 1 :].sum()):
                levels[row, column] = value
    return as_level(levels)


def to_electrons(mosaic_dn: Array, sensor: Sensor, first_row: int = 0) -> Array:
    """Convert DN to float32 electrons, unclipped: read noise makes dark pixels negative.

    `first_row` is for a band of a mosaic, so that it gets its own part of each tile.

    >>> to_electrons(np.array([[99, 140]]), Sensor(0.5, 2, 100, 4095)).tolist()
    [[-2.0, 80.0]]
    """
    black, gain = (spread(v, mosaic_dn, first_row) for v in (sensor.black_dn, sensor.gain_dn_per_e))
    return (floats(mosaic_dn, mosaic_dn) - black) / gain


def to_dn(electrons: Array, sensor: Sensor, first_row: int = 0) -> Array:
    """Undo `to_electrons`: whole DN from 0 to white, as float32, rounded and with no noise."""
    black, gain = (spread(v, electrons, first_row) for v in (sensor.black_dn, sensor.gain_dn_per_e))
    return (floats(electrons, electrons) * gain + black).round().clip(0, sensor.white_dn)


def analogue_read_variance_e2(sensor: Sensor, like: Array, first_row: int = 0) -> Array:
    """The read noise before rounding, which will add its own twelfth of a DN squared again."""
    noise, gain = (spread(v, like, first_row) for v in (sensor.read_noise_dn, sensor.gain_dn_per_e))
    return (noise**2 - 1 / 12) / gain**2
