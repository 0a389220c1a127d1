"""The groups of people that a benchmark scores apart, and the user's own."""

import re
from dataclasses import dataclass
from math import inf

from widerperson.errors import InputError

_NUMBER = r"\s*(\d+\.?\d*|\.\d+)?\s*"
_RANGE = re.compile(rf"\s*(height|visibility)\s*={_NUMBER}\.\.{_NUMBER}")


@dataclass(frozen=True)
class Subset:
    """The people who must be found. Both ends of each range are included."""

    name: str
    min_height_px: float
    max_height_px: float = inf
    min_visibility: float = -inf
    max_visibility: float = inf

    @classmethod
    def parse(cls, text: str) -> "Subset":
        """From a name and one or two ranges, either end of which may be left open.

        >>> Subset.parse("partial:height=50..,visibility=0.65..0.9").describe()
        'height 50 px and up, visibility 0.65 to 0.9'
        """
        name, _, ranges = text.rpartition(":")
        matches = [match for part in ranges.split(",") if (match := _RANGE.fullmatch(part))]
        ends = {m[1]: (float(m[2] or -inf), float(m[3] or inf)) for m in matches}
        if not name.strip() or len(ends) != len(ranges.split(",")):
            raise InputError(
                f"The subset {text!r} must be like tall:height=200.. or "
                "partial:height=50..100,visibility=0.65..0.9."
            )
        if any(low > high for low, high in ends.values()):
            raise InputError(f"The subset {text!r} has a range that ends before it starts.")
        height, visibility = (ends.get(key, (-inf, inf)) for key in ("height", "visibility"))
        if any(1 < end < inf for end in visibility):
            raise InputError(f"The subset {text!r}: visibility is a fraction, such as 0.65.")
        return cls(name.strip(), max(height[0], 0), height[1], *visibility)

    def describe(self) -> str:
        heights = _spell(self.min_height_px or -inf, self.max_height_px, " px")
        words = [f"height {heights}" if heights else "any height"]
        if self.min_visibility == inf:
            words.append("not occluded")
        elif visibility := _spell(self.min_visibility, self.max_visibility):
            words.append(f"visibility {visibility}")
        return ", ".join(words)


def _spell(low: float, high: float, unit: str = "") -> str:
    if high == inf:
        return "" if low == -inf else f"{low:g}{unit} and up"
    return f"up to {high:g}{unit}" if low == -inf else f"{low:g} to {high:g}{unit}"
