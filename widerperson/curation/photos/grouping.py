"""Which hashes are copies of one photo.

The usual pHash of 64 bits finds the candidates. Among 50,000 photos there are a billion pairs, and
that hash joins some of them by chance, so one of 256 bits must agree.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from widerperson.curation.photos.hashing import COARSE_BITS, FINE_BITS, HASH_BYTES
from widerperson.data import Ints

Signs = NDArray[np.float32]

MAX_DISTANCE = 48  # bits of FINE_BITS
MAX_ALLOWED_DISTANCE = 80  # past it, unrelated photos join, and most pairs are candidates
_BLOCK, _TILE = 2048, 512  # hashes a side; a tile's products stay in the cache
_LANES = 3  # bytes in the 24 bits that a float32 holds exactly


def groups_of(hashes: Sequence[bytes], max_distance: int = MAX_DISTANCE) -> list[list[int]]:
    """Positions in `hashes`, for each set of two or more that a chain of near ones joins.

    Near is a fine distance of at most `max_distance`, and the same share of the coarse bits,
    between the earlier hash as it is and any orientation that the later one has.
    """
    first: dict[bytes, int] = {}
    sets = DisjointSet(range(len(hashes)))
    for at, each in enumerate(hashes):  # a thousand exact copies would be half a million pairs
        sets.merge(first.setdefault(each, at), at)
    positions = list(first.values())
    for a, b in _near_pairs(_stacked(list(first)), max_distance):
        sets.merge(positions[a], positions[b])
    return sorted(sorted(members) for members in sets.subsets() if len(members) > 1)


def distance(first: bytes, second: bytes) -> int:
    """The fine bits that differ, between `first` as it is and `second` at its nearest."""
    fine = _stacked([first, second])[..., COARSE_BITS // 8 :]
    return int(np.unpackbits(fine[0, 0] ^ fine[1], axis=1).sum(axis=1).min())


def _stacked(hashes: Sequence[bytes]) -> NDArray[np.uint8]:
    """(hashes, orientations, bytes). A hash of one orientation has that for all."""
    size = max(map(len, hashes), default=HASH_BYTES)
    joined = b"".join(each * (size // len(each)) for each in hashes)
    return np.frombuffer(joined, np.uint8).reshape(-1, size // HASH_BYTES, HASH_BYTES)


def _signs(packed: NDArray[np.uint8]) -> Signs:
    """Bits as 1 and -1, so that a product of matrices counts those that agree."""
    return 2 * np.unpackbits(packed, axis=-1).astype(np.float32) - 1


def _near_pairs(hashes: NDArray[np.uint8], max_distance: int) -> Iterator[tuple[int, int]]:
    """Enough of them to join the same sets as all would."""
    agreement = 1 - 2 * max_distance / FINE_BITS
    for rows, columns in _candidates(hashes[..., : COARSE_BITS // 8], agreement):
        own, near = _signs(hashes[rows, 0]), np.zeros((len(rows), len(columns)), bool)
        for turned in _signs(hashes[columns]).swapaxes(0, 1):
            coarse = own[:, :COARSE_BITS] @ turned[:, :COARSE_BITS].T >= agreement * COARSE_BITS
            some = np.flatnonzero(coarse.any(axis=1))
            fine = own[some, COARSE_BITS:] @ turned[:, COARSE_BITS:].T >= agreement * FINE_BITS
            near[some] |= coarse[some] & fine
        yield from _spanning(near, rows, columns)


def _candidates(coarse: NDArray[np.uint8], agreement: float) -> Iterator[tuple[Ints, Ints]]:
    """For each block of pairs, the rows and columns that have a pair whose coarse bits are near.

    This is nearly all the work, so one product serves three orientations. Each has a byte of the
    result, which is shifted so that its top bit is set if the pair is near.
    """
    weights = np.float32(256) ** np.arange(_LANES, dtype=np.float32)
    top_bits = 128 * int(weights.sum())
    shift = top_bits - math.ceil(agreement * COARSE_BITS / 2) * int(weights.sum())
    upright = _signs(coarse[:, 0])
    for left in range(0, len(coarse), _BLOCK):
        halves = _signs(coarse[left : left + _BLOCK]).swapaxes(0, 1) / 2
        threes = [halves[at : at + _LANES] for at in range(0, len(halves), _LANES)]
        merged = [np.tensordot(weights[: len(three)], three, 1) for three in threes]
        for top in range(0, left + 1, _BLOCK):
            rows, columns = _flagged(upright[top : top + _BLOCK], merged, shift, top == left)
            yield top + np.flatnonzero(rows & top_bits), left + np.flatnonzero(columns & top_bits)


def _flagged(
    block: Signs, merged: Sequence[Signs], shift: int, is_diagonal: bool
) -> tuple[Ints, Ints]:
    """The bits that are set in any shifted product of each row, and of each column."""
    rows, columns = np.zeros(len(block), np.int64), np.zeros(len(merged[0]), np.int64)
    for each, top, left in product(
        merged, range(0, len(rows), _TILE), range(0, len(columns), _TILE)
    ):
        flags = (block[top : top + _TILE] @ each[left : left + _TILE].T).astype(np.int32)
        flags += shift
        if is_diagonal and top == left:
            np.fill_diagonal(flags, 0)  # every hash is near itself
        rows[top : top + _TILE] |= np.bitwise_or.reduce(flags, axis=1)
        columns[left : left + _TILE] |= np.bitwise_or.reduce(flags, axis=0)
    return rows, columns


def _spanning(near: NDArray[np.bool_], rows: Ints, columns: Ints) -> Iterator[tuple[int, int]]:
    """A pair for each row and column at most, however many frames of one video are all alike."""
    if near.any():
        graph = coo_array(near)
        size = len(rows) + len(columns)
        joined = coo_array((graph.data, (graph.row, graph.col + len(rows))), (size, size))
        labels = connected_components(joined, directed=False)[1]
        members, first = np.concatenate([rows, columns]), np.unique(labels, return_index=True)[1]
        yield from zip(members[first[labels]].tolist(), members.tolist(), strict=True)
