"""Which hashes are copies of one photo.

The usual pHash of 64 bits finds the candidates. Among 50,000 photos there are a billion pairs, and
that hash joins some of them by chance, so one of 256 bits must agree.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from widerperson.curation.photos.hashing import COARSE_BITS, FINE_BITS, HASH_BYTES
from widerperson.data import Bools, Ints
from widerperson.data.boxes import group_rows

Hashes = NDArray[np.uint8]

MAX_DISTANCE = 48  # bits of FINE_BITS
MAX_ALLOWED_DISTANCE = 80  # past it, unrelated photos join, and most pairs are candidates
_BLOCK = 512  # hashes a side, whose products stay in the cache
_MAX_ROWS = 4096  # of candidates at once, which bounds memory
_LANES = 3  # bytes in the 24 bits that a float32 holds exactly


def groups_of(hashes: Sequence[bytes], max_distance: int = MAX_DISTANCE) -> list[list[int]]:
    """Positions in `hashes`, for each set of two or more that a chain of near ones joins.

    Near is a fine distance of at most `max_distance`, and the same share of the coarse bits,
    between the earlier hash as it is and any orientation that the later one has.
    """
    stacked, labels = _stacked(hashes), np.arange(len(hashes))
    agreement = 1 - 2 * max_distance / FINE_BITS
    for rows, columns in _candidates(stacked[..., : COARSE_BITS // 8], agreement):
        first, second = np.nonzero(_are_near(stacked[rows, 0], stacked[columns], agreement))
        # Joined as they are found, since the frames of one video can make millions of pairs.
        links = (np.ones(len(first), bool), (labels[rows[first]], labels[columns[second]]))
        labels = connected_components(coo_array(links, (len(labels),) * 2), False)[1][labels]
    return sorted(group.tolist() for group in group_rows(labels, len(labels)) if len(group) > 1)


def distance(first: bytes, second: bytes) -> int:
    """The fine bits that differ, between `first` as it is and `second` at its nearest."""
    fine = _stacked([first, second])[..., COARSE_BITS // 8 :]
    return int(np.unpackbits(fine[0, 0] ^ fine[1], axis=1).sum(axis=1).min())


def _stacked(hashes: Sequence[bytes]) -> Hashes:
    """(hashes, orientations, bytes). A hash of one orientation has that for all."""
    size = max(map(len, hashes), default=HASH_BYTES)
    joined = b"".join(each * (size // len(each)) for each in hashes)
    return np.frombuffer(joined, np.uint8).reshape(-1, size // HASH_BYTES, HASH_BYTES)


def _signs(packed: Hashes) -> NDArray[np.float32]:
    """Bits as 1 and -1, so that a product of matrices counts those that agree."""
    return 2 * np.unpackbits(packed, axis=-1).astype(np.float32) - 1


def _are_near(upright: Hashes, turned: Hashes, agreement: float) -> Bools:
    """For each pair of an upright hash and another in any orientation."""
    own, near = _signs(upright), np.zeros((len(upright), len(turned)), bool)
    for other in _signs(turned).swapaxes(0, 1):
        coarse = own[:, :COARSE_BITS] @ other[:, :COARSE_BITS].T >= agreement * COARSE_BITS
        some = np.flatnonzero(coarse.any(axis=1))
        fine = own[some, COARSE_BITS:] @ other[:, COARSE_BITS:].T >= agreement * FINE_BITS
        near[some] |= coarse[some] & fine
    return near


def _candidates(coarse: Hashes, agreement: float) -> Iterator[tuple[Ints, Ints]]:
    """Each block of hashes, after those up to its end whose coarse bits are near one in it.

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
        merged = [np.tensordot(weights[: len(three)], three, 1).T for three in threes]
        is_near = np.zeros(min(left + _BLOCK, len(coarse)), bool)
        for top, each in product(range(0, left + 1, _BLOCK), merged):
            flags = (upright[top : top + _BLOCK] @ each).astype(np.int32)
            flags += shift
            is_near[top : top + _BLOCK] |= np.bitwise_or.reduce(flags, axis=1) & top_bits != 0
        for rows in np.array_split(np.flatnonzero(is_near), 1 + is_near.sum() // _MAX_ROWS):
            yield rows, np.arange(left, len(is_near))
