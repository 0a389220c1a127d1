"""Which hashes are copies of one photo.

The usual pHash of 64 bits finds the candidates. Among 50,000 photos there are a billion pairs, and
that hash joins some of them by chance, so one of 256 bits must agree.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from widerperson.curation.photos.hashing import COARSE_BITS, FINE_BITS
from widerperson.data.model import Ints

MAX_DISTANCE = 48  # bits of FINE_BITS
MAX_ALLOWED_DISTANCE = 80  # past it, unrelated photos join, and most pairs are candidates
_BLOCK = 1024


def groups_of(hashes: Sequence[bytes], max_distance: int = MAX_DISTANCE) -> list[list[int]]:
    """Positions in `hashes`, for each set of two or more that a chain of near ones joins.

    Near is a fine distance of at most `max_distance`, and the same share of the coarse bits.
    """
    first: dict[bytes, int] = {}
    sets = DisjointSet(range(len(hashes)))
    for at, each in enumerate(hashes):  # a thousand exact copies would be half a million pairs
        sets.merge(first.setdefault(each, at), at)
    positions = list(first.values())
    for a, b in _near_pairs(_signs(list(first)), max_distance):
        sets.merge(positions[a], positions[b])
    return sorted(sorted(members) for members in sets.subsets() if len(members) > 1)


def distance(first: bytes, second: bytes) -> int:
    """The fine bits that differ."""
    fine = [int.from_bytes(each[COARSE_BITS // 8 :], "big") for each in (first, second)]
    return (fine[0] ^ fine[1]).bit_count()


def _signs(hashes: Sequence[bytes]) -> NDArray[np.float32]:
    """Bits as 1 and -1, so that a product of matrices counts those that agree."""
    packed = np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, (COARSE_BITS + FINE_BITS) // 8)
    return 2 * np.unpackbits(packed, axis=1).astype(np.float32) - 1


def _near_pairs(signs: NDArray[np.float32], max_distance: int) -> Iterator[tuple[int, int]]:
    """Enough of them to join the same sets as all would."""
    coarse, fine = np.ascontiguousarray(signs[:, :COARSE_BITS]), signs[:, COARSE_BITS:]
    agreement = 1 - 2 * max_distance / FINE_BITS
    for top in range(0, len(signs), _BLOCK):
        for left in range(top, len(signs), _BLOCK):
            scores = coarse[top : top + _BLOCK] @ coarse[left : left + _BLOCK].T
            near = scores >= agreement * COARSE_BITS
            rows, columns = (np.flatnonzero(near.any(axis=axis)) for axis in (1, 0))
            confirmed = fine[top + rows] @ fine[left + columns].T >= agreement * FINE_BITS
            yield from _spanning(
                near[np.ix_(rows, columns)] & confirmed, top + rows, left + columns
            )


def _spanning(near: NDArray[np.bool_], rows: Ints, columns: Ints) -> Iterator[tuple[int, int]]:
    """A pair for each row and column at most, however many frames of one video are all alike."""
    if near.any():
        graph = coo_array(near)
        size = len(rows) + len(columns)
        joined = coo_array((graph.data, (graph.row, graph.col + len(rows))), (size, size))
        labels = connected_components(joined, directed=False)[1]
        members, first = np.concatenate([rows, columns]), np.unique(labels, return_index=True)[1]
        yield from zip(members[first[labels]].tolist(), members.tolist(), strict=True)
