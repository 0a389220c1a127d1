"""Pictures that a program hands over, in place of their files."""

from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from rawlight.photos import Photo
from rawlight.photos.depth import Deep, Levels, Spread
from widerperson.data import limits
from widerperson.data.images.decoding import Pixels
from widerperson.errors import InputError


def as_rgb(image: object, levels: Levels | None = None) -> Pixels:
    """Shape (height, width, 3), from a PIL image or from an array with grey, RGB or RGBA last.

    A PIL image is turned by its EXIF orientation. `levels` are as for `read_rgb`, except that
    whole numbers in a type that no camera gives, such as int64 or a float, run to 255.

    >>> as_rgb(np.array([[0.0, 1.0]])).tolist()
    [[[0, 0, 0], [255, 255, 255]]]
    """
    if isinstance(image, PIL.Image.Image):
        return np.array(Photo(image).rgb(levels))
    values = _channels(image)
    values = values if values.dtype == np.uint8 else _deep(values).to_8_bits(levels)
    return np.require(np.broadcast_to(values, (*values.shape[:2], 3)), requirements=("C", "W"))


def spread_in_memory(image: object, name: object) -> Spread | None:
    """For `check_levels`. None for 8 bits."""
    if isinstance(image, PIL.Image.Image):
        return deep.spread(name) if (deep := Photo(image).deep) else None
    if (values := _channels(image)).dtype == np.uint8:
        return None
    spread = _deep(values).spread(name)
    # A program that gives 0 to 1, or 0 to 255, means that scale, however dark the picture is.
    is_meant = spread.full_scale <= 255 and not spread.is_off_scale
    return spread._replace(low=0, high=spread.full_scale) if is_meant else spread


def _channels(image: object) -> NDArray[Any]:
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "uif":
        raise InputError(
            f"Expected a path, a PIL image, an array or a tensor; found {type(image).__name__}."
        )
    values = image[..., None] if image.ndim == 2 else image
    if values.ndim != 3 or values.shape[2] not in (1, 3, 4) or not values.size:
        raise InputError(f"An image has the shape {image.shape}; expected (height, width, 3).")
    if values.shape[0] * values.shape[1] > limits.MAX_PIXELS:
        raise InputError(f"An image is past the limit of {limits.MAX_PIXELS:,} pixels.")
    return values[..., :3]


def _deep(values: NDArray[Any]) -> Deep:
    if values.dtype.kind == "f":
        is_cast = values.max() > 1 and np.array_equal(values, np.rint(values))
    else:
        is_cast = values.dtype.kind == "i" and values.itemsize > 2
    return Deep(values, 255) if is_cast else Deep.of(values)
