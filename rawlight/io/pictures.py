"""What Pillow reads: a mosaic in a 16-bit PNG or TIFF, and ordinary photos."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngInfo

from rawlight.errors import InputError
from rawlight.frame import TURNS, Frame
from rawlight.io.notes import as_described, as_uint16, check_size, describe
from rawlight.io.tags import Code
from rawlight.paths import MARK, check_exists
from rawlight.writing import atomic

IS_A_PHOTO = (
    "is a developed picture, which has lost the sensor's numbers. Give the camera's RAW file, or "
    "make a mosaic of it with `rawlight unprocess`."
)


def read_picture(path: Path) -> Frame:
    with _opened(path) as picture:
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
    (text := PngInfo()).add_text("Software", MARK)
    kind = PIL.Image.registered_extensions()[path.suffix.lower()]
    with atomic(path) as temporary:
        picture = PIL.Image.fromarray(rgb)
        picture.save(temporary, kind, pnginfo=text, comment=MARK, quality=95, subsampling=0)


def read_photo(path: Path) -> NDArray[np.uint8]:
    """(rows, columns, 3), upright. Its colours are taken to be sRGB."""
    check_exists(path)
    with _opened(path) as picture:
        if picture.mode.startswith(("I", "F")) or path.suffix.lower() == ".dng":
            raise InputError(
                f"{path}: is no 8-bit photo. If it is a mosaic, use `rawlight darken`."
            )
        is_deep = any(";16" in str(tile[3]) for tile in getattr(picture, "tile", ()))
        pixels = np.asarray(picture.convert("RGB"))  # a TIFF is turned by now, and its tag is gone
        if is_deep and pixels.max() < 2 ** (14 - 8):  # Pillow keeps only the high byte
            raise InputError(
                f"{path}: uses at most 14 of its 16 bits, so its white level is unknown. Save it "
                "as an 8-bit photo."
            )
        # Not exif_transpose: it also rewrites the EXIF block, and fails on cameras' odd tags.
        orientation = picture.getexif().get(Code.ORIENTATION, 1)
    flip_rows, flip_columns, transpose = TURNS.get(orientation, TURNS[1])
    pixels = pixels[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
    return np.ascontiguousarray(pixels.swapaxes(0, 1) if transpose else pixels)


@contextmanager
def _opened(path: Path) -> Iterator[PIL.Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of large sizes, which `check_size` judges
            # From a stream: given a name, Pillow maps a TIFF on its side with the wrong width.
            with path.open("rb") as file, PIL.Image.open(file) as picture:
                check_size(picture.size[::-1], path)
                yield picture
    except PIL.UnidentifiedImageError:
        raise InputError(f"{path}: is cut short, or is no image that Pillow knows.") from None
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(
            f"{path}: is cut short, or cannot be read as an image ({error})."
        ) from None
