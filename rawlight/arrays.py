"""The little that differs between a NumPy array and a torch tensor.

torch is never imported here: whoever has a tensor has already loaded it.
"""

import os
import sys
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rawlight.errors import InputError

Array = Any  # an ndarray or a tensor, whose last two axes are rows and columns
Level = float | Sequence[Sequence[float]]  # one value, or a tile that repeats over the mosaic

_BLOCK_SITES = 2**17  # small enough for the cache. Changing it changes what a seed gives.
_MAX_THREADS = 8  # each holds a block's temporaries


def is_tensor(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def floats(values: ArrayLike | Array, like: Array) -> Array:
    """`values` as float32, of the kind of `like` and on its device."""
    if not is_tensor(like):
        return np.asarray(values, dtype=np.float32)
    torch = sys.modules["torch"]
    given = values if is_tensor(values) else np.array(values, dtype=np.float32)
    return torch.as_tensor(given, device=like.device).to(torch.float32)


def stack(arrays: Sequence[Array]) -> Array:
    """Along a new last axis."""
    return (sys.modules["torch"] if is_tensor(arrays[0]) else np).stack(list(arrays), -1)


def spread(level: Level, like: Array, first_row: int = 0) -> Array:
    """The level at each site of `like`, which starts at that row of its mosaic. It broadcasts."""
    if (tile := np.asarray(level)).ndim == 0:
        return float(tile)
    rows = (first_row + np.arange(like.shape[-2])) % tile.shape[0]
    return floats(tile[:, np.arange(like.shape[-1]) % tile.shape[1]], like)[rows]


@dataclass(frozen=True)
class Draws:
    """Samplers that give an array like their first argument."""

    binomial: Callable[[Array, float], Array]
    poisson: Callable[[Array], Array]
    normal: Callable[[Array], Array]  # of mean 0, from standard deviations


def sample(
    work: Callable[[Array, int, Draws], Array], source: Array, seed: int, light: float
) -> Array:
    """Whole DN from `work(rows as float32, their first row, draws)`, over all of `source`.

    The draws follow from the seed, the content and `light`, so no two results share their noise,
    and not from the number of threads. Integers give uint16, or int32 in torch, and floats
    float32.
    """
    if seed < 0:
        raise InputError(f"The seed is {seed}; it must be 0 or more.")
    if source.ndim < 2 or 0 in source.shape:
        raise InputError(f"A mosaic has rows and columns, not the shape {tuple(source.shape)}.")
    entropy = [seed, zlib.crc32(np.float64(light).tobytes())]
    if is_tensor(source):
        return _sample_tensor(work, source, entropy)
    entropy.append(zlib.crc32(np.ascontiguousarray(source).data))
    result = np.empty(source.shape, np.float32 if source.dtype.kind == "f" else np.uint16)
    step = max(1, _BLOCK_SITES // source.shape[-1])

    def fill(number: int, index: tuple[int, ...], start: int) -> None:
        block = np.ascontiguousarray(source[index][start : start + step], dtype=np.float32)
        rng = np.random.default_rng([*entropy, number])
        draws = Draws(
            lambda counts, chance: floats(rng.binomial(counts.astype(np.int64), chance), block),
            lambda means: floats(rng.poisson(means), block),
            lambda spreads: spreads * rng.standard_normal(block.shape, np.float32),
        )
        result[index][start : start + step] = work(block, start, draws)

    starts = range(0, source.shape[-2], step)
    blocks = [(index, start) for index in np.ndindex(source.shape[:-2]) for start in starts]
    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        list(pool.map(lambda item: fill(item[0], *item[1]), enumerate(blocks)))
    return result


def _sample_tensor(
    work: Callable[[Array, int, Draws], Array], source: Array, entropy: list[int]
) -> Array:
    torch = sys.modules["torch"]
    values = source.to(torch.float32).contiguous()
    checksum = int(values.view(torch.int32).sum(dtype=torch.int64)) % 2**63  # exact, in any order
    rng = torch.Generator(source.device)
    rng.manual_seed(int(np.random.default_rng([*entropy, checksum]).integers(2**63)))
    draws = Draws(
        lambda counts, chance: torch.binomial(counts, torch.full_like(counts, chance), rng),
        lambda means: torch.poisson(means, rng),
        lambda spreads: spreads * torch.randn(values.shape, generator=rng, device=values.device),
    )
    return work(values, 0, draws).to(torch.float32 if source.is_floating_point() else torch.int32)
