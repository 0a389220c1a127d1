"""Pictures from their files, a `.seq` video's frames among them."""

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ExifTags

from rawlight import photos
from rawlight.photos.depth import Levels as Levels
from rawlight.photos.depth import levels_for, misfits
from widerperson.data import limits, names
from widerperson.data.images import seq

Pixels = NDArray[np.uint8]
_WEB_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF")


def read_rgb(path: Path, levels: Levels | None = None, *, is_writable: bool = True) -> Pixels:
    """Shape (height, width, 3), turned upright by its EXIF orientation as a photo viewer would.

    Args:
        levels: the black and white of a picture of over 8 bits. By default 0 and the full scale of
            its type, which is 1 for floats. `check_levels` says whether that suits a set of them.
        is_writable: an array to write to costs a copy.
    """
    with opened(path) as photo:
        return np.array(photo.rgb(levels)) if is_writable else np.asarray(photo.rgb(levels))


def read_shown(path: Path) -> Pixels:
    """As `read_rgb`, for people to look at: a deep picture gets levels at which it can be seen."""
    with opened(path) as photo:
        return np.array(photo.rgb(_levels_to_show(photo)))


def read_shrunk(path: Path, least_px: int) -> tuple[PIL.Image.Image, tuple[int, int]]:
    """As `read_shown` and on white, with its full size. No side shrinks under `least_px`."""
    with opened(path) as photo:
        size_wh = photo.size_wh
        photo.stored.draft("RGB", (least_px, least_px))  # a JPEG is then decoded small
        picture = photo.decoded(_levels_to_show(photo))
        if picture.has_transparency_data:
            white = PIL.Image.new("RGBA", picture.size, "white")
            picture = PIL.Image.alpha_composite(white, picture.convert("RGBA"))
        rgb = picture if picture.mode == "RGB" else picture.convert("RGB")
        return photo.upright(rgb.reduce(max(1, min(rgb.size) // least_px))), size_wh


def plain_jpeg(path: Path) -> bytes | None:
    """The content of a JPEG file that every program shows alike, and otherwise None."""
    with opened(path) as photo:
        is_plain = photo.is_jpeg and photo.stored.mode in ("RGB", "L") and photo.orientation == 1
        return names.on_disk(path).read_bytes() if is_plain and not seq.is_frame(path) else None


def checked_size_wh(path: Path) -> tuple[int, int]:
    """The upright size of a picture, after reading enough to know that the file is whole."""
    with opened(path) as photo:
        photo.check_whole()
        return photo.size_wh


def stated_size_wh(path: Path) -> tuple[int, int]:
    """The upright size of a picture, from its header."""
    with opened(path) as photo:
        return photo.size_wh


def exif_of(path: Path) -> tuple[int, float | None]:
    """A JPEG's orientation, from 1 to 8, and its ISO if it states one."""
    with opened(path) as photo:
        iso = photo.stored.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ISOSpeedRatings)
        return photo.orientation, float(iso) if isinstance(iso, int) and iso > 0 else None


def is_deep_grey(path: Path) -> bool:
    """Whether a picture has one channel of 16 bits, as a mosaic in a PNG or TIFF does."""
    with opened(path) as photo:
        return photo.stored.mode.startswith("I")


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


def opened(path: Path) -> AbstractContextManager[photos.Photo]:
    file = names.on_disk(path)
    is_frame = seq.is_frame(file) and file.parent.is_file()
    return photos.opened(path, seq.read_frame(file) if is_frame else file, limits.MAX_PIXELS)


def _levels_to_show(photo: photos.Photo) -> Levels | None:
    spoilt = misfits([photo.deep.spread("")] if photo.deep else [])
    return levels_for(spoilt) if spoilt else None
