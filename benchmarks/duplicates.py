"""Grouping the hashes of 50,000 photos. As a module, it times the call on them."""

import time

import numpy as np

from benchmarks.measuring import Row, Settings, in_turns, middle
from widerperson.curation.photos.grouping import groups_of
from widerperson.curation.photos.hashing import COARSE_BITS, FINE_BITS, HASH_BYTES, ORIENTATIONS

PHOTOS, COPIES, OF_ONE_VIDEO = 50_000, 15_000, 3000


def grouping(settings: Settings) -> list[Row]:
    [runs] = in_turns([["-m", __name__]], settings.repeats)
    work = f"Grouping {PHOTOS:,} hashes"
    return [
        Row(work, "the limit", "s", 1, middle(runs, lambda c: c.reported), 10, is_ceiling=True),
        Row(work, "the limit", "MB", 1, middle(runs, lambda c: c.megabytes), 1000, is_ceiling=True),
    ]


if __name__ == "__main__":
    rng, shape = np.random.default_rng(0), (PHOTOS, COARSE_BITS + FINE_BITS)
    bits = rng.integers(2, size=shape, dtype=np.uint8)
    # Some are copies of others, and some are all alike, with a twentieth of their bits changed.
    originals = np.append(rng.integers(PHOTOS // 2, PHOTOS, COPIES), [PHOTOS - 1] * OF_ONE_VIDEO)
    changed = rng.integers(20, size=(len(originals), shape[1]), dtype=np.uint8) == 0
    bits[: len(originals)] = bits[originals] ^ changed
    upright = np.packbits(rng.permutation(bits), axis=1)
    hashes = [row.tobytes() + rng.bytes((ORIENTATIONS - 1) * HASH_BYTES) for row in upright]
    started = time.perf_counter()
    groups = groups_of(hashes)
    seconds = time.perf_counter() - started
    assert sum(len(group) - 1 for group in groups) > 0.99 * len(originals)
    print(seconds)
