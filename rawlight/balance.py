"""Light levels that fill the gaps of a real dataset (the low-light paper's Fig. 1c)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rawlight.errors import InputError

BINS_PER_DECADE = 4
DARKEST_E = 2.0


@dataclass(frozen=True, eq=False)
class BalancedLevels:
    """Draw the light levels that are rare in a dataset, which evens out its histogram.

    >>> levels = BalancedLevels.of([300, 400, 500])  # each real person's mean electrons
    >>> 2 <= levels.draw(np.random.default_rng(0), below_e=100) < 100
    True
    """

    edges_e: NDArray[np.float64]  # (bins + 1,)
    real: NDArray[np.int64]  # (bins,)

    @classmethod
    def of(cls, electrons: ArrayLike, darkest_e: float = DARKEST_E) -> "BalancedLevels":
        """The bins start at `darkest_e`. People darker than that count in the first."""
        values = np.asarray(electrons, dtype=np.float64)
        if not darkest_e > 0:
            raise InputError(f"The darkest level is {darkest_e:g}; it must be above 0 electrons.")
        steps = BINS_PER_DECADE * np.log10(values[np.isfinite(values)].clip(darkest_e) / darkest_e)
        real = np.bincount(steps.astype(np.int64), minlength=1)
        return cls(darkest_e * 10 ** (np.arange(len(real) + 1) / BINS_PER_DECADE), real)

    @property
    def lacking(self) -> NDArray[np.int64]:
        """What would raise each bin to the fullest of those above it, from which it can be fed.

        >>> BalancedLevels(np.geomspace(1, 10, 7), np.array([0, 2, 5, 0, 3, 1])).lacking.tolist()
        [5, 3, 0, 3, 0, 0]
        """
        return np.maximum.accumulate(self.real[::-1])[::-1] - self.real

    @property
    def synthetic_share(self) -> float:
        """Of the people in the balanced whole, the share that is darkened."""
        return float(self.lacking.sum() / max(1, self.lacking.sum() + self.real.sum()))

    def draw(self, rng: np.random.Generator, below_e: float = np.inf) -> float | None:
        """A level from `lacking`, under `below_e`; None if nothing lacks there."""
        logs = np.log(self.edges_e)
        widths = np.diff(logs.clip(max=np.log(max(below_e, self.edges_e[0]))))
        weights = self.lacking * widths
        if not weights.sum() > 0:
            return None
        at = rng.choice(len(weights), p=weights / weights.sum())
        return float(np.exp(logs[at] + rng.random() * widths[at]))
