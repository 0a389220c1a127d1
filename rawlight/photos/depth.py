"""Pictures of more than 8 bits a channel, and the one rule that brings them to 8.

Black is 0 and white is the full scale of the type, unless the user gives other `Levels`. A picture
is never scaled by its own values, so a darker one stays darker.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rawlight.errors import InputError

Levels = tuple[float, float]  # the values of black and of white
_FEW_GREYS = 64  # of 256: all that 14 bits reach in a file of 16
_USUAL_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16, 24)]
_BRIGHTEST_HIGHLIGHT = 8  # times white, in a picture of fractions
_SAMPLE = 2**16  # about this many pixels are looked at


class Spread(NamedTuple):
    """Where a picture's values lie, without the few that hot or dead pixels give."""

    name: str
    full_scale: float
    low: float
    high: float
    quartiles: tuple[float, float, float]

    def greys(self, levels: Levels) -> float:
        """How many of the 256 grey levels it spans."""
        black, white = levels
        return 256 * (min(self.high, white) - max(self.low, black)) / (white - black)

    @property
    def is_off_scale(self) -> bool:
        """More than noise and highlights would take it, as floats up to 255 are."""
        top = max(self.quartiles[2], self.high / _BRIGHTEST_HIGHLIGHT)
        return self.quartiles[0] < 0 or top > self.full_scale


class Deep(NamedTuple):
    values: NDArray[Any]  # (height, width), or with RGB last
    full_scale: float

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Deep":
        """With the full scale of their type, which is 1 for floats."""
        return cls(values, 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)

    def to_8_bits(self, levels: Levels | None = None) -> NDArray[np.uint8]:
        """What lies beyond the levels is clipped, and NaN is black.

        >>> deep = Deep.of(np.array([0, 2048, 4095], np.uint16))
        >>> deep.to_8_bits().tolist(), deep.to_8_bits((0, 4095)).tolist()
        ([0, 8, 15], [0, 128, 255])
        """
        black, white = checked_levels(levels) if levels else (0, self.full_scale)
        greys = np.subtract(self.values, black, dtype=np.result_type(self.values, np.float32))
        if self.values.dtype.kind == "f":
            greys = np.nan_to_num(greys * (255 / (white - black)) + 0.5, copy=False)
        else:  # in equal bins, which for a full scale is the high byte
            greys /= (white - black + 1) / 256
        return greys.clip(0, 255, out=greys).astype(np.uint8)

    def spread(self, name: object) -> Spread:
        step = 1 + math.isqrt(math.prod(self.values.shape[:2]) // _SAMPLE)
        values = np.nan_to_num(self.values[::step, ::step], posinf=0, neginf=0).astype(float)
        inner = values[(values != 0) & (values != self.full_scale)]  # not borders or overlays
        low, high = np.percentile(inner if inner.size else values, [0.1, 99.9]).tolist()
        first, median, third = np.percentile(values, [25, 50, 75]).tolist()
        return Spread(str(name), self.full_scale, low, high, (first, median, third))


def checked_levels(levels: Sequence[float]) -> Levels:
    if len(levels) != 2 or not -math.inf < levels[0] < levels[1] < math.inf:
        raise InputError(f"The levels are {levels}; expected black and a higher white, as 0,4095.")
    return levels[0], levels[1]


def misfits(spreads: Sequence[Spread], levels: Levels | None = None) -> list[Spread]:
    """The pictures of one type, if the rule would spoil them as a set; otherwise none.

    One dark picture among bright ones is only dark. Levels that the user gave are doubted only
    where they leave every picture blank or mostly white, as those of another camera do.
    """
    for full_scale in sorted({each.full_scale for each in spreads}):
        alike, own = [each for each in spreads if each.full_scale == full_scale], (0, full_scale)
        if not levels:
            is_faint = all(each.greys(own) <= _FEW_GREYS for each in alike)
            if spoilt := alike if is_faint else [each for each in alike if each.is_off_scale]:
                return spoilt
        elif (given := checked_levels(levels)) != own and all(
            each.greys(given) < 2 or each.quartiles[1] > given[1] for each in alike
        ):
            return alike
    return []


def levels_for(spreads: Sequence[Spread]) -> Levels:
    """Those of a camera's usual depth if they leave enough greys, or else the pictures' range."""
    low, high = min(each.low for each in spreads), max(each.high for each in spreads)
    white = next((white for white in _USUAL_WHITES if high <= white), high)
    if all(each.quartiles[0] >= 0 for each in spreads) and any(
        each.greys((0, white)) > _FEW_GREYS for each in spreads if white > 0
    ):
        return 0, white
    digits = 2 - math.floor(math.log10(high - low or 1))
    return round(low, digits), max(round(high, digits), low + 10**-digits)


def check_spreads(spreads: Sequence[Spread], levels: Levels | None = None) -> None:
    """Refuse `misfits`, and name the levels that would fit them."""
    if not (spoilt := misfits(spreads, levels)):
        return
    first, (black, white) = spoilt[0], levels_for(spoilt)
    others = f" and {len(spoilt) - 1:,} more" if len(spoilt) > 1 else ""
    used = levels or (0, first.full_scale)
    raise InputError(
        f"{first.name}{others}: the values lie from {min(each.low for each in spoilt):.6g} to "
        f"{max(each.high for each in spoilt):.6g}, so with black at {used[0]:.10g} and white at "
        f"{used[1]:.10g} little of the picture is left. State the camera's levels, such as "
        f"--pixel-levels {black:.10g},{white:.10g} (in Python, `levels`). "
        f"If the scene is really like that, give --pixel-levels 0,{first.full_scale}."
    )
