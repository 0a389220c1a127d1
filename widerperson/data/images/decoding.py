"""Opening pictures. Everything that reads pixels does it here, so all agree on which way is up."""

import io
import struct
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ExifTags
from PIL.Image import Transpose

from widerperson.data import limits, names
from widerperson.data.annotations import Annotations, Image, Role
from widerperson.data.boxes import Floats
from widerperson.data.images import depth, jpeg, seq
from widerperson.data.images.pixel_budget import PixelBudget
from widerperson.errors import InputError
from widerperson.progress import track

Pixels = NDArray[np.uint8]
_TURN_BY_ORIENTATION = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_WEB_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF")
_JPEGS = ("JPEG", "MPO")  # the second has further pictures after the first, as phones write
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BAND_ROWS = 8  # of the shrunk picture
_ON_ITS_SIDE = [_TURN_BY_ORIENTATION[orientation] for orientation in (5, 6, 7, 8)]
_budget = PixelBudget(64_000_000)

# Our own limit, which is higher than the one at which Pillow warns, applies instead.
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


def read_rgb(path: Path, is_writable: bool = True) -> Pixels:
    """Shape (height, width, 3), turned upright by its EXIF orientation as a photo viewer would.

    `depth.to_8_bits` says what becomes of deeper pictures. An array to write to costs a copy.
    """
    with _opened(path) as (stored, stream):
        picture = _decoded(stored, stream)
        rgb = upright(picture if picture.mode == "RGB" else picture.convert("RGB"), stored)
        return np.array(rgb) if is_writable else np.asarray(rgb)


def read_shrunk(path: Path, least_px: int) -> tuple[PIL.Image.Image, tuple[int, int]]:
    """Upright, RGB and on white, with its full size. No side shrinks under `least_px`."""
    with _drafted(path, "RGB", least_px) as (picture, stored, size_wh):
        factor = max(1, min(picture.size) // least_px)
        small = PIL.Image.new("RGB", (-(-picture.width // factor), -(-picture.height // factor)))
        for row in range(0, small.height, _BAND_ROWS):  # so that no full-size copy is made
            bottom = min(picture.height, (row + _BAND_ROWS) * factor)
            band = picture.crop((0, row * factor, picture.width, bottom))
            if band.has_transparency_data:
                white = PIL.Image.new("RGBA", band.size, "white")
                band = PIL.Image.alpha_composite(white, band.convert("RGBA"))
            small.paste(band.convert("RGB").reduce(factor), (0, row))
        return upright(small, stored), size_wh


def plain_jpeg(path: Path) -> bytes | None:
    """The content of a JPEG file that every program shows alike, and otherwise None."""
    with _opened(path) as (picture, stream):
        is_jpeg = picture.format in _JPEGS and not seq.is_frame(path)
        is_plain = is_jpeg and picture.mode in ("RGB", "L") and _turn(picture) is None
        return _content(stream) if is_plain else None


def checked_size_wh(path: Path) -> tuple[int, int]:
    """The upright size of a picture, after decoding enough to know that the file is whole."""
    with _drafted(path, "L", 1) as (_, _, size_wh):
        return size_wh


def stated_size_wh(path: Path) -> tuple[int, int]:
    """The upright size of a picture, from its header."""
    with _opened(path) as (picture, _):
        return _upright_size_wh(picture)


def exif_of(path: Path) -> tuple[int, float | None]:
    """A picture's orientation, from 1 to 8, and its ISO if it states one."""
    with _opened(path) as (picture, _):
        exif = picture.getexif()
        iso = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ISOSpeedRatings)
    orientation = exif.get(ExifTags.Base.Orientation)
    known = orientation if orientation in _TURN_BY_ORIENTATION else 1
    return known, float(iso) if isinstance(iso, int) and iso > 0 else None


def is_deep_grey(path: Path) -> bool:
    """Whether a picture has one channel of 16 bits, as a mosaic in a PNG or TIFF does."""
    with _opened(path) as (picture, _):
        return picture.mode.startswith("I")


def is_photo(path: Path) -> bool:
    """By its suffix, or else by its first bytes: a downloaded one can have any name."""
    if names.is_image_name(path.name):
        return True
    try:
        with names.on_disk(path).open("rb") as stream:
            PIL.Image.init()  # an old Pillow has no AVIF
            known = [name for name in _WEB_FORMATS if name in PIL.Image.OPEN]
            return bool(PIL.Image.open(stream, formats=known))
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        return False


def check_images(truth: Annotations) -> list[tuple[int, int]]:
    """Every image's upright size. Fails if any is missing, damaged or unlike its annotation."""

    def check(image: Image, people_xyxy: Floats) -> tuple[int, int] | InputError:
        try:
            size_wh = checked_size_wh(truth.image_path(image))
            check_size(truth, image, size_wh, people_xyxy)
        except InputError as error:
            return error
        return size_wh

    is_person = truth.roles == Role.PERSON
    people = [truth.boxes_xyxy[rows[is_person[rows]]] for rows in truth.rows_by_image()]
    with ThreadPoolExecutor() as pool:
        checking = pool.map(check, truth.images, people)
        outcomes = list(track(checking, "Checking images", len(truth.images)))
    if faults := [outcome for outcome in outcomes if isinstance(outcome, InputError)]:
        count = f" {len(faults):,} of the {len(outcomes):,} images in {truth.source} have a fault."
        raise InputError(f"{faults[0]}{count if len(faults) > 1 else ''}")
    return [outcome for outcome in outcomes if isinstance(outcome, tuple)]


def check_size(
    truth: Annotations, image: Image, size_wh: tuple[int, int], people_xyxy: Floats
) -> None:
    """Refuse a picture that is not the one on which the people were annotated."""
    found = f"{truth.image_path(image)}: the image is {size_wh[0]}x{size_wh[1]}"
    if image.size_wh is None:
        if (people_xyxy[:, :2] > size_wh).any():
            raise InputError(f"{found}, but people are annotated beyond that. Was it resized?")
    elif image.size_wh != size_wh:
        exif = " Boxes must be for the picture as its EXIF orientation turns it."
        raise InputError(
            f"{found}, but {truth.source} says {image.size_wh[0]}x{image.size_wh[1]}."
            f"{exif if image.size_wh == size_wh[::-1] else ''}"
        )


def upright(picture: PIL.Image.Image, stored: PIL.Image.Image) -> PIL.Image.Image:
    """`picture`, turned by the EXIF orientation of the one that it was made from."""
    # Not exif_transpose: it also rewrites the EXIF block, and fails on cameras' odd tags.
    return picture if (turn := _turn(stored)) is None else picture.transpose(turn)


def _upright_size_wh(picture: PIL.Image.Image) -> tuple[int, int]:
    width, height = picture.size
    return (height, width) if _turn(picture) in _ON_ITS_SIDE else (width, height)


def _turn(picture: PIL.Image.Image) -> Transpose | None:
    if picture.format == "TIFF":  # Pillow turns these itself
        return None
    return _TURN_BY_ORIENTATION.get(picture.getexif().get(ExifTags.Base.Orientation, 1))


def _decoded(stored: PIL.Image.Image, stream: IO[bytes]) -> PIL.Image.Image:
    """In 8 bits, from a file that is whole."""
    if depth.is_deep(stored):
        return depth.decoded(stored, stream)
    if stored.format in _JPEGS and jpeg.is_zero_filled(_content(stream)):
        raise ValueError("part of the file is zeros, as a broken copy leaves it")
    stored.load()
    return stored


def _content(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    return stream.read()


@contextmanager
def _drafted(
    path: Path, mode: str, least_px: int
) -> Iterator[tuple[PIL.Image.Image, PIL.Image.Image, tuple[int, int]]]:
    """The decoded picture, the stored one, and its full upright size, within the pixel budget.

    A JPEG is decoded as small as `least_px` allows, down to an eighth of its size.
    """
    with _opened(path) as (stored, stream):
        full_pixels = stored.width * stored.height
        is_png = stored.format == "PNG"  # which may have to be decoded to find its EXIF
        size_wh = stored.size if is_png else _upright_size_wh(stored)
        stored.draft(mode, (least_px, least_px))
        # A progressive JPEG is held whole, however small it is decoded.
        pixels = full_pixels if stored.info.get("progressive") else stored.width * stored.height
        with _budget.holding(pixels):
            picture = _decoded(stored, stream)
            yield picture, stored, _upright_size_wh(stored) if is_png else size_wh
            for each in (picture, stored):
                each.close()


@contextmanager
def _opened(path: Path) -> Iterator[tuple[PIL.Image.Image, IO[bytes]]]:
    too_large = InputError(f"{path}: the image is past the limit of {limits.MAX_PIXELS:,} pixels.")
    try:
        # From a stream: given a name, Pillow maps a grey TIFF on its side with the wrong width.
        file = names.on_disk(path)
        stream = io.BytesIO(seq.read_frame(file)) if seq.is_frame(file) else file.open("rb")
        with stream, _identified(stream, too_large) as picture:
            if picture.width * picture.height > limits.MAX_PIXELS:
                raise too_large
            yield picture, stream
    except FileNotFoundError:
        raise InputError(f"{path}: no such image.") from None
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except PIL.UnidentifiedImageError:
        raise InputError(f"{path}: cannot be read as an image (its format is unknown).") from None
    except (OSError, SyntaxError, ValueError, RuntimeError, struct.error) as error:  # by decoder
        raise InputError(f"{path}: cannot be read as an image ({error}).") from None


def _identified(stream: IO[bytes], too_large: InputError) -> PIL.Image.Image:
    """Opened by Pillow; or, for a TIFF whose samples that does not know, already decoded."""
    try:
        return PIL.Image.open(stream)
    except PIL.UnidentifiedImageError:
        stream.seek(0)
        if stream.read(4) not in _TIFF_STARTS:
            raise
    import tifffile  # slow to import

    stream.seek(0)
    with tifffile.TiffFile(stream) as file:
        if not file.pages:
            raise ValueError("it is cut short")
        if file.pages.first.imagelength * file.pages.first.imagewidth > limits.MAX_PIXELS:
            raise too_large
    return depth.by_opencv(stream)
