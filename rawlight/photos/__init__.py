"""Decoding pictures. All that reads pixels does it here, so all agree on which way is up."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import PIL.Image
from PIL.ExifTags import Base as Tag
from PIL.Image import Transpose

from rawlight.errors import InputError
from rawlight.photos.depth import Deep, Levels

_TURN_BY_ORIENTATION = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_UNSIGNED = (1,)
_JPEG_END = b"\xff\xd9"
_USUAL_CODES = bytes.fromhex("017d0102030004110512")  # from JPEG's standard Huffman table
_GAP, _LOOKAHEAD_BYTES = bytes(64), 16

# The caller's limit, which is higher than the one at which Pillow warns, applies instead.
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


class Photo:
    """A picture whose pixels are decoded only when they are asked for.

    Args:
        stream: what `stored` was just opened from. A picture in memory has none.
        deep: the values of a file that Pillow cannot open, for which `stored` has only the size.
    """

    def __init__(
        self, stored: PIL.Image.Image, stream: IO[bytes] | None = None, deep: Deep | None = None
    ) -> None:
        self.stored, self._stream, self._deep = stored, stream, deep
        self.is_jpeg = stored.format in ("JPEG", "MPO")  # the second is as phones write them
        self._has_deep_colour = (
            stream is not None
            and stored.format in ("PNG", "TIFF", "PPM")
            and stored.mode in ("RGB", "RGBA")
            and bool(re.search(";16|65535", str([tile[3] for tile in stored.tile])))  # type: ignore[attr-defined]
        )
        self._coded_at = stream.tell() if stream else 0

    @cached_property
    def orientation(self) -> int:
        """By EXIF, from 1 to 8. Pillow turns a TIFF itself, so that needs no more turning."""
        if self.stored.format == "TIFF":
            return 1
        if self.stored.format == "PNG" and self._stream and not _has_late_exif(self._stream):
            exif = PIL.Image.Image.getexif(self.stored)  # a PNG's own would decode it, to look on
        else:
            exif = self.stored.getexif()
        return stated if (stated := exif.get(Tag.Orientation)) in _TURN_BY_ORIENTATION else 1

    @property
    def size_wh(self) -> tuple[int, int]:
        """Upright."""
        return self.stored.size[::-1] if self.orientation >= 5 else self.stored.size

    @property  # before Python 3.12, a cached one would let only one thread decode at a time
    def deep(self) -> Deep | None:
        """Its values as they are stored, if they have more than 8 bits."""
        if not self._deep and self._stream and self._has_deep_colour:
            self._deep = _by_opencv(self._stream)
        if not self._deep and self.stored.mode.startswith(("I", "F")):
            self._deep = _deep_grey(self.stored)
        return self._deep

    def decoded(self, levels: Levels | None = None) -> PIL.Image.Image:
        """In 8 bits, and not yet `upright`. `levels` are for a deep picture only."""
        if self.deep:
            return PIL.Image.fromarray(self.deep.to_8_bits(levels))
        if self.is_jpeg:
            self.check_whole()
        self.stored.load()
        return self.stored

    def rgb(self, levels: Levels | None = None) -> PIL.Image.Image:
        """Upright, in 8 bits."""
        picture = self.decoded(levels)
        return self.upright(picture if picture.mode == "RGB" else picture.convert("RGB"))

    def upright(self, picture: PIL.Image.Image) -> PIL.Image.Image:
        # Not exif_transpose: it also rewrites the EXIF block, and fails on cameras' odd tags.
        turn = _TURN_BY_ORIENTATION.get(self.orientation)
        return picture if turn is None else picture.transpose(turn)

    def check_whole(self) -> None:
        """Fail if the file is cut short. A JPEG with an end marker and no gap is not decoded.

        A broken copy leaves a gap of zeros, which decode without an error. So the file is cut
        there, and the decoder says if it needed more. Codes of a file's own can give a flat area
        such zeros, but the usual ones cannot.
        """
        if not self.is_jpeg and not self.deep:
            self.stored.load()
        elif self.is_jpeg and self._stream:
            self._stream.seek(0)
            content, start = self._stream.read(), self._coded_at
            end = content.find(_JPEG_END, start)
            if end < 0:
                PIL.Image.open(io.BytesIO(content.rstrip(b"\0"))).load()
            elif (gap := content.find(_GAP, start, end)) > 0 and _USUAL_CODES in content[:start]:
                PIL.Image.open(io.BytesIO(content[: gap + _LOOKAHEAD_BYTES])).load()


@contextmanager
def opened(name: object, source: Path | bytes, max_pixels: int) -> Iterator[Photo]:
    """Whatever goes wrong with the file, then or in decoding it, is an error that has its name."""

    def check_pixels(count: int) -> None:
        if count > max_pixels:
            raise InputError(f"{name}: the image is past the limit of {max_pixels:,} pixels.")

    try:
        # From a stream: given a name, Pillow maps a grey TIFF on its side with the wrong width.
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            try:
                photo = Photo(PIL.Image.open(stream), stream)
            except PIL.UnidentifiedImageError:  # as a TIFF in colour of floats or 32 bits is
                check_pixels(_tiff_pixels(stream))
                deep = _by_opencv(stream)
                photo = Photo(PIL.Image.new("1", deep.values.shape[1::-1]), deep=deep)
            check_pixels(photo.stored.width * photo.stored.height)
            yield photo
    except FileNotFoundError:
        raise InputError(f"{name}: no such image.") from None
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{name}: the image is past the limit. {error}") from None
    except (OSError, SyntaxError, ValueError, RuntimeError, struct.error) as error:  # by decoder
        raise InputError(f"{name}: cannot be read as an image ({error}).") from None


def _has_late_exif(png: IO[bytes]) -> bool:
    """After the pixels, where ImageMagick puts it. EXIF has at most 64 KB."""
    png.seek(max(0, png.seek(0, io.SEEK_END) - 2**16))
    return b"eXIf" in png.read()


def _tiff_pixels(stream: IO[bytes]) -> int:
    stream.seek(0)
    if stream.read(4) not in _TIFF_STARTS:
        raise ValueError("it is cut short, or its format is unknown")
    import tifffile  # slow to import

    stream.seek(0)
    with tifffile.TiffFile(stream) as file:
        if not file.pages:
            raise ValueError("it is cut short")
        return file.pages.first.imagelength * file.pages.first.imagewidth


def _deep_grey(picture: PIL.Image.Image) -> Deep:
    values, tags = np.asarray(picture), getattr(picture, "tag_v2", {})
    if values.dtype.kind == "f":
        return Deep.of(values)
    # Pillow's own type says little: it widens 16 bits to 32, and takes those for signed.
    bits = tags.get(Tag.BitsPerSample, (16,))[0]
    if tags.get(Tag.SampleFormat, _TIFF_UNSIGNED) != _TIFF_UNSIGNED:
        return Deep(values, 2 ** (bits - 1) - 1)
    return Deep(values.view(np.uint32) if bits == 32 else values, 2**bits - 1)


def _by_opencv(stream: IO[bytes]) -> Deep:
    """Grey or RGB. Of deep colour, Pillow keeps only the high byte."""
    import cv2  # slow to import, and few files need it

    stream.seek(0)
    values = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("it is damaged, or its kind of samples is unknown")
    return Deep.of(values if values.ndim == 2 else values[..., 2::-1])
