"""The little that differs between a NumPy array and a torch tensor.

torch is never imported here: whoever has a tensor has already loaded it.
"""

import os
import sys
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rawlight.binomial import WORTH_IT_FROM, TabledBinomial, plain_binomial
from rawlight.errors import InputError

Array = Any  # an ndarray or a tensor, whose last two axes are rows and columns
Level = float | Sequence[Sequence[float]]  # one value, or a tile that repeats over the mosaic

_BLOCK_SITES = 2**16  # small enough for the cache. Changing it changes what a seed gives.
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


def on_host(array: Array) -> NDArray[Any]:
    """As a NumPy array. For a tensor on a GPU that is a wait."""
    return array.detach().cpu().numpy() if is_tensor(array) else np.asarray(array)


def library(array: Array) -> Any:
    """torch or NumPy, for the functions that they have under one name."""
    return sys.modules["torch"] if is_tensor(array) else np


def constant(values: ArrayLike, like: Array) -> Array:
    """`floats` of a small matrix, which is sent to a device only once: each sending is a wait."""
    if not is_tensor(like):
        return floats(values, like)
    return _on_device(tuple(map(tuple, np.asarray(values).tolist())), like.device)


@lru_cache(maxsize=256)
def _on_device(rows: tuple[tuple[float, ...], ...], device: Any) -> Array:
    return sys.modules["torch"].tensor(rows, dtype=sys.modules["torch"].float32, device=device)


def spread(level: Level, like: Array, first_row: int = 0) -> Array:
    """The level at each pixel of `like`, which starts at that row of its mosaic. It broadcasts."""
    if (tile := np.asarray(level)).ndim == 0:
        return float(tile)
    (down, across), (rows, columns) = tile.shape, like.shape[-2:]
    first = constant(np.roll(tile, -first_row, axis=0), like)
    return library(like).tile(first, (-(-rows // down), -(-columns // across)))[:rows, :columns]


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
    blocks = list(product(np.ndindex(source.shape[:-2]), range(0, source.shape[-2], step)))
    binomial = TabledBinomial() if source.size >= WORTH_IT_FROM else plain_binomial

    def fill(number: int) -> None:
        index, start = blocks[number]
        block = np.ascontiguousarray(source[index][start : start + step], dtype=np.float32)
        _require_finite(source.dtype.kind != "f" or bool(np.isfinite(block).all()))
        rng = np.random.default_rng([*entropy, number])
        draws = Draws(
            lambda counts, chance: binomial(rng, counts, chance),
            lambda means: floats(rng.poisson(means), block),
            lambda spreads: spreads * rng.standard_normal(block.shape, np.float32),
        )
        result[index][start : start + step] = work(block, start, draws)

    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        list(pool.map(fill, range(len(blocks))))
    return result


def _require_finite(is_finite: bool) -> None:
    if not is_finite:
        raise InputError("The mosaic holds NaN or infinity.")


def _sample_tensor(
    work: Callable[[Array, int, Draws], Array], source: Array, entropy: list[int]
) -> Array:
    torch = sys.modules["torch"]
    values = source.to(torch.float32).contiguous()
    bits = values.view(torch.int32).sum(dtype=torch.int64)  # exact, in any order
    checksum, is_finite = torch.stack([bits, values.isfinite().all()]).tolist()  # the only wait
    _require_finite(is_finite)
    rng = torch.Generator(source.device)
    rng.manual_seed(int(np.random.default_rng([*entropy, checksum % 2**63]).integers(2**63)))
    draws = Draws(
        lambda counts, chance: torch.binomial(counts, torch.full_like(counts, chance), rng),
        lambda means: torch.poisson(means, rng),
        lambda spreads: spreads * torch.randn(values.shape, generator=rng, device=values.device),
    )
    return work(values, 0, draws).to(torch.float32 if source.is_floating_point() else torch.int32)
