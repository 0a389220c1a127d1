"""Opening pictures. Everything that reads pixels does it here, so all agree on which way is up."""

import io
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ExifTags
from PIL.Image import Transpose

from widerperson.data import limits, names, seq
from widerperson.data.model import Annotations, Floats, Image, Role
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
_WEB_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")
_ON_ITS_SIDE = [_TURN_BY_ORIENTATION[orientation] for orientation in (5, 6, 7, 8)]

# Our own limit, which is higher than the one at which Pillow warns, applies instead.
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


def read_rgb(path: Path) -> Pixels:
    """Shape (height, width, 3), turned upright by its EXIF orientation as a photo viewer would."""
    with _opened(path) as stored:
        return np.array(_upright_rgb(stored))


def read_shrunk(path: Path, least_px: int) -> tuple[PIL.Image.Image, tuple[int, int]]:
    """Upright, RGB and on white, with its full size. A JPEG is decoded as small as `least_px`."""
    with _opened(path) as stored:
        size_wh = _upright_size_wh(stored)
        stored.draft("RGB", (least_px, least_px))
        if not stored.has_transparency_data:
            return _upright_rgb(stored), size_wh
        white = PIL.Image.new("RGBA", stored.size, "white")
        return _upright_rgb(
            PIL.Image.alpha_composite(white, stored.convert("RGBA")), stored
        ), size_wh


def is_plain_jpeg(path: Path) -> bool:
    """Whether it is a JPEG file that every program shows alike."""
    with _opened(path) as picture:
        is_jpeg = picture.format == "JPEG" and not seq.is_frame(path)
        return is_jpeg and picture.mode in ("RGB", "L") and _turn(picture) is None


def checked_size_wh(path: Path) -> tuple[int, int]:
    """The upright size of a picture, after decoding enough to know that the file is whole."""
    with _opened(path) as picture:
        size_wh = _upright_size_wh(picture)
        picture.draft("L", (1, 1))  # a JPEG then decodes at an eighth of its size
        picture.load()
    return size_wh


def stated_size_wh(path: Path) -> tuple[int, int]:
    """The upright size of a picture, from its header."""
    with _opened(path) as picture:
        return _upright_size_wh(picture)


def exif_of(path: Path) -> tuple[int, float | None]:
    """A picture's orientation, from 1 to 8, and its ISO if it states one."""
    with _opened(path) as picture:
        exif = picture.getexif()
        iso = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ISOSpeedRatings)
    orientation = exif.get(ExifTags.Base.Orientation)
    known = orientation if orientation in _TURN_BY_ORIENTATION else 1
    return known, float(iso) if isinstance(iso, int) and iso > 0 else None


def is_deep_grey(path: Path) -> bool:
    """Whether a picture has one channel of 16 bits, as a mosaic in a PNG or TIFF does."""
    with _opened(path) as picture:
        return picture.mode.startswith("I")


def is_photo(path: Path) -> bool:
    """By its suffix, or else by its first bytes: a downloaded one can have any name."""
    if names.is_image_name(path.name):
        return True
    try:
        with path.open("rb") as stream:
            return bool(PIL.Image.open(stream, formats=_WEB_FORMATS))
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        return False


def stored_bytes(path: Path) -> int:
    """0 for a frame of a video."""
    return 0 if seq.is_frame(path) else path.stat().st_size


def image_exists(path: Path) -> bool:
    return (path.parent if seq.is_frame(path) else path).is_file()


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


def _upright_rgb(stored: PIL.Image.Image, tagged: PIL.Image.Image | None = None) -> PIL.Image.Image:
    # Not exif_transpose: it also rewrites the EXIF block, and fails on cameras' odd tags.
    turn = _turn(tagged or stored)
    picture = stored if turn is None else stored.transpose(turn)
    if picture.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        picture = PIL.Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return picture.convert("RGB")


def _upright_size_wh(picture: PIL.Image.Image) -> tuple[int, int]:
    width, height = picture.size
    return (height, width) if _turn(picture) in _ON_ITS_SIDE else (width, height)


def _turn(picture: PIL.Image.Image) -> Transpose | None:
    if picture.format == "TIFF":  # Pillow turns these itself
        return None
    return _TURN_BY_ORIENTATION.get(picture.getexif().get(ExifTags.Base.Orientation, 1))


@contextmanager
def _opened(path: Path) -> Iterator[PIL.Image.Image]:
    too_large = InputError(f"{path}: the image is past the limit of {limits.MAX_PIXELS:,} pixels.")
    try:
        # From a stream: given a name, Pillow maps a grey TIFF on its side with the wrong width.
        stream = io.BytesIO(seq.read_frame(path)) if seq.is_frame(path) else path.open("rb")
        with stream, PIL.Image.open(stream) as picture:
            if picture.width * picture.height > limits.MAX_PIXELS:
                raise too_large
            yield picture
    except FileNotFoundError:
        raise InputError(f"{path}: no such image.") from None
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except PIL.UnidentifiedImageError:
        raise InputError(f"{path}: cannot be read as an image (its format is unknown).") from None
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's decoders raise all three
        raise InputError(f"{path}: cannot be read as an image ({error}).") from None
