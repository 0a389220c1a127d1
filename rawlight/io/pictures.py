"""What Pillow reads: a mosaic in a 16-bit PNG or TIFF, and ordinary photos."""

from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngInfo

from rawlight.errors import InputError
from rawlight.frame import TURNS, Frame
from rawlight.io.notes import MAX_SITES, as_described, as_uint16, describe
from rawlight.io.tags import Code
from rawlight.paths import check_exists
from rawlight.photos import opened
from rawlight.photos.depth import Levels, check_spreads
from rawlight.writing import atomic

IS_A_PHOTO = (
    "is a developed picture, which has lost the sensor's numbers. Give the camera's RAW file, or "
    "make a mosaic of it with `rawlight unprocess`."
)


def read_picture(path: Path) -> Frame:
    with opened(path, path, MAX_SITES) as photo:
        picture = photo.stored
        if not picture.mode.startswith("I"):
            raise InputError(f"{path}: is not 16-bit monochrome, so it {IS_A_PHOTO}")
        if getattr(picture, "n_frames", 1) > 1:
            raise InputError(f"{path}: holds several frames. Save each in a file of its own.")
        tags = dict(getattr(picture, "tag_v2", {}))
        values = np.asarray(picture)
    if values.min() < 0 or values.max() >= 2**16:
        raise InputError(f"{path}: its values do not fit 16 bits.")
    # Pillow turns a TIFF as it loads it, but a pattern is told from the first pixel that is stored.
    orientation = tags[Code.ORIENTATION] if tags.get(Code.ORIENTATION) in TURNS else 1
    flip_rows, flip_columns, transpose = TURNS[orientation]
    values = (values.T if transpose else values)[
        :: -1 if flip_rows else 1, :: -1 if flip_columns else 1
    ]
    frame = Frame(np.ascontiguousarray(values, dtype=np.uint16), orientation=orientation)
    return as_described(frame, picture.info.get("Description") or tags.get(Code.DESCRIPTION), path)


def write_png(frame: Frame, path: Path) -> None:
    text = PngInfo()
    text.add_text("Description", describe(frame))
    # Noise hardly compresses, and trying harder takes several times as long.
    PIL.Image.fromarray(as_uint16(frame)).save(path, "PNG", pnginfo=text, compress_level=1)


def write_tiff(frame: Frame, path: Path) -> None:
    PIL.Image.fromarray(as_uint16(frame)).save(path, "TIFF", description=describe(frame))


def write_photo(rgb: NDArray[np.uint8], path: Path) -> None:
    """As a PNG or a JPEG, by the suffix."""
    kind = PIL.Image.registered_extensions()[path.suffix.lower()]
    with atomic(path) as temporary:
        PIL.Image.fromarray(rgb).save(temporary, kind, quality=95, subsampling=0)


def read_photo(path: Path, levels: Levels | None = None) -> NDArray[np.uint8]:
    """(rows, columns, 3), upright. Its colours are taken to be sRGB."""
    check_exists(path)
    with opened(path, path, MAX_SITES) as photo:
        is_deep_grey = photo.deep and photo.deep.values.ndim == 2
        if (is_deep_grey and not levels) or path.suffix.lower() == ".dng":
            raise InputError(
                f"{path}: is no 8-bit photo. If it is a mosaic, use `rawlight darken`."
            )
        check_spreads([photo.deep.spread(path)] if photo.deep else [], levels)
        return np.asarray(photo.rgb(levels))
