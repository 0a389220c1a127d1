"""Perceptual hashes of photos, as a viewer shows them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import imagehash
import numpy as np
import PIL.Image

from widerperson.curation.files import BAD_NAME, is_text
from widerperson.data import Bools
from widerperson.data.images import is_photo, read_shrunk, stored_bytes
from widerperson.errors import InputError
from widerperson.progress import track

COARSE_BITS, FINE_BITS = 64, 256
HASH_BYTES = (COARSE_BITS + FINE_BITS) // 8
ORIENTATIONS = 8  # as it is, and each way to turn or mirror it
DECODERS = 4  # threads, each of which may hold a whole photo
_READ_AT_PX = 256  # four times what the finer hash looks at


@dataclass(frozen=True)
class Photo:
    size_wh: tuple[int, int]
    size_bytes: int
    phash: bytes  # for each of the ORIENTATIONS, COARSE_BITS and then FINE_BITS

    @property
    def quality(self) -> tuple[int, int]:
        """Of two copies, the one with more pixels is the better, and then the less compressed."""
        return self.size_wh[0] * self.size_wh[1], self.size_bytes


def hash_photos(paths: Sequence[Path]) -> list[Photo | str]:
    """For a file that cannot be read, the reason."""
    with ThreadPoolExecutor(DECODERS) as pool:
        return list(track(pool.map(_hashed, paths), "Hashing", len(paths)))


def _hashed(path: Path) -> Photo | str:
    if not is_text(str(path)):
        return BAD_NAME
    if not is_photo(path):
        return "not a known kind of image."
    try:
        picture, size_wh = read_shrunk(path, _READ_AT_PX)
    except InputError as error:
        return str(error).removeprefix(f"{path}: ")
    grey = picture.convert("L")
    bits = np.hstack([_turned_hashes(grey, count) for count in (COARSE_BITS, FINE_BITS)])
    return Photo(size_wh, stored_bytes(path), np.packbits(bits).tobytes())


def _turned_hashes(grey: PIL.Image.Image, bits: int) -> list[Bools]:
    side = int(bits**0.5)
    small = grey.resize((4 * side, 4 * side), PIL.Image.Resampling.LANCZOS)  # as pHash would
    turned = [small, *map(small.transpose, PIL.Image.Transpose)]
    return [imagehash.phash(picture, side).hash.ravel() for picture in turned]
