"""Millions of binomial draws with one chance and many counts, by looking them up.

NumPy sets its sampler up anew whenever the count changes, which is at nearly every pixel. Here a
count is split as `512 a + b`, since Binomial(512 a + b) is Binomial(512 a) + Binomial(b), and each
part has a table of its inverse distribution. Probabilities are exact to 2**-32.
"""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DIGIT_BITS, _CELL_BITS = 9, 11
_BASE = 2**_DIGIT_BITS
WORTH_IT_FROM = 2**21  # draws; fewer do not pay for the tables


Floats = NDArray[np.float32]


def plain_binomial(rng: np.random.Generator, counts: Floats, chance: float) -> Floats:
    return rng.binomial(counts.astype(np.int64), chance).astype(np.float32)


class _Table:
    """A row for each of `counts`. A uniform draw's first bits choose one of the row's cells."""

    def __init__(self, counts: NDArray[np.int64], chance: float) -> None:
        means = counts * chance
        reach = 7 * np.sqrt(means * (1 - chance)) + 12  # past it lies under 1e-11
        lowest = (means - reach).clip(0).astype(np.int64)
        highest = np.minimum(means + reach, counts)
        values = lowest[:, None] + np.arange(int((highest - lowest).max()) + 1)
        steps = (counts[:, None] - values + 1).clip(1) / values.clip(1) * (chance / (1 - chance))
        logs = np.where(values > highest[:, None], -np.inf, np.log(steps).cumsum(axis=1))
        sums = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
        ends = np.rint(sums / sums[:, -1:] * 2**32).astype(np.int64)
        self._ends = (ends + (np.arange(len(counts))[:, None] << 32)).ravel()
        self._values = values.ravel().astype(np.min_scalar_type(-1 - values.max()))  # for the cache
        # A value has the cells that start in its span. One in which a span ends is marked -1.
        shift = 32 - _CELL_BITS
        self._cells = np.repeat(self._values, np.diff(-(-self._ends >> shift), prepend=0))
        self._cells[self._ends[self._ends % 2**shift > 0] >> shift] = -1

    def draw(self, rows: NDArray[Any], uniform: NDArray[np.uint32]) -> NDArray[Any]:
        drawn = self._cells.take((rows << _CELL_BITS) | (uniform >> (32 - _CELL_BITS)))
        shared = np.flatnonzero(drawn < 0)
        exact = (rows[shared].astype(np.int64) << 32) + uniform[shared]
        drawn[shared] = self._values[np.searchsorted(self._ends, exact, side="right")]
        return drawn


class TabledBinomial:
    """`plain_binomial`, for threads that share its tables."""

    def __init__(self) -> None:
        self._tables: dict[tuple[float, int, int], _Table] = {}
        self._lock = threading.Lock()

    def __call__(self, rng: np.random.Generator, counts: Floats, chance: float) -> Floats:
        if (most := int(counts.max())) >= _BASE**2 or chance == 1:
            return plain_binomial(rng, counts, chance)
        flat = counts.astype(np.int32).view(np.uint32).ravel()
        uniform = rng.bit_generator.random_raw(flat.size).view(np.uint32).reshape(2, -1)
        high = self._table(chance, _BASE, 1 << (most >> _DIGIT_BITS).bit_length())
        drawn = high.draw(flat >> _DIGIT_BITS, uniform[0]).astype(np.float32)
        drawn += self._table(chance, 1, _BASE).draw(flat & (_BASE - 1), uniform[1])
        return drawn.reshape(counts.shape)

    def _table(self, chance: float, step: int, rows: int) -> _Table:
        with self._lock:
            if (key := (chance, step, rows)) not in self._tables:
                self._tables[key] = _Table(step * np.arange(rows), chance)
            return self._tables[key]
