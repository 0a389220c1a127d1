"""Pictures of more than 8 bits a channel. Their files do not say which value is white."""

from typing import IO, Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import TiffImagePlugin

DEPTHS = (8, 10, 12, 14, 16, 24, 32)  # in bits, as cameras and converters write them
_UNSIGNED = (1,)  # a TIFF's SampleFormat


def is_deep(picture: PIL.Image.Image) -> bool:
    """For a picture that is not loaded yet. Of deep colour, Pillow keeps only the high byte."""
    has_deep_colour = picture.mode in ("RGB", "RGBA") and any(
        ";16" in str(tile[3]) for tile in getattr(picture, "tile", ())
    )
    return picture.mode.startswith(("I", "F")) or (
        has_deep_colour and picture.format in ("PNG", "TIFF")
    )


def decoded(picture: PIL.Image.Image, stream: IO[bytes]) -> PIL.Image.Image:
    """A deep picture in 8 bits, turned as Pillow would turn it."""
    if picture.mode in ("RGB", "RGBA"):
        return by_opencv(stream)
    values = np.asarray(picture)
    kind = getattr(picture, "tag_v2", {}).get(TiffImagePlugin.SAMPLEFORMAT, _UNSIGNED)
    if values.dtype == np.int32 and kind == _UNSIGNED:  # which Pillow takes for signed
        values = values.view(np.uint32)
    return PIL.Image.fromarray(to_8_bits(values))


def by_opencv(stream: IO[bytes]) -> PIL.Image.Image:
    """Deep colour, which Pillow cuts down or, in a TIFF of floats or 32 bits, cannot open."""
    import cv2  # slow to import, and few files need it

    stream.seek(0)
    values = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("it is damaged, or its kind of samples is unknown")
    if values.ndim == 2:
        return PIL.Image.fromarray(to_8_bits(values))
    picture = PIL.Image.fromarray(to_8_bits(values[..., 2::-1]))
    if values.shape[2] == 4:
        picture.putalpha(PIL.Image.fromarray(to_8_bits(values[..., 3])))
    return picture


def to_8_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """White is 1 for fractions, and otherwise the top of the least of DEPTHS that holds the values.

    Fractions may pass 1 in highlights. NaN and a few negative values, which noise gives, are black.

    >>> to_8_bits(np.array([0, 2048, 4095])).tolist(), to_8_bits(np.array([0.2, 1])).tolist()
    ([0, 128, 255], [51, 255])
    """
    if np.count_nonzero(values < 0) > values.size / 4:
        raise ValueError("many of its values are negative, so its black level is unknown")
    if values.dtype.kind == "f":
        top = float(values.max(initial=0, where=np.isfinite(values)))
        is_mostly_low = np.count_nonzero(values > 1) < values.size / 2
        if top <= 1 or (is_mostly_low and (top < 2 or ((values > 0) & (values < 1)).any())):
            return np.rint(255 * np.nan_to_num(values).clip(0, 1)).astype(np.uint8)
        values = np.rint(np.nan_to_num(values, posinf=top))
    if (top := int(values.max())) >= 2 ** DEPTHS[-1]:
        raise ValueError(f"its values reach {top:.3g}, so its white level is unknown")
    bits = next(depth for depth in DEPTHS if top < 2**depth)
    levels = values.clip(min=0) if values.dtype.kind != "u" else values
    result = np.empty(values.shape, np.uint8)  # so that no second deep copy is made
    return np.floor_divide(levels, 2 ** (bits - 8), out=result, casting="unsafe")
