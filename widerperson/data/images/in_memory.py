"""Pictures that a program hands over, in place of their files."""

import numpy as np
import PIL.Image

from widerperson.data import limits
from widerperson.data.images import Pixels, depth, upright
from widerperson.errors import InputError


def as_rgb(image: object) -> Pixels:
    """Shape (height, width, 3), from a PIL image or from an array with grey, RGB or RGBA last.

    A PIL image is turned by its EXIF orientation. `depth.to_8_bits` says what white is.

    >>> as_rgb(np.array([[0.0, 1.0]])).tolist()
    [[[0, 0, 0], [255, 255, 255]]]
    """
    if isinstance(image, PIL.Image.Image):
        is_deep = image.mode.startswith(("I", "F"))
        image = np.asarray(upright(image if is_deep else image.convert("RGB"), image))
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "uif":
        raise InputError(
            f"Expected a path, a PIL image, an array or a tensor; found {type(image).__name__}."
        )
    values = image[..., None] if image.ndim == 2 else image
    if values.ndim != 3 or values.shape[2] not in (1, 3, 4) or not values.size:
        raise InputError(f"An image has the shape {image.shape}; expected (height, width, 3).")
    if values.shape[0] * values.shape[1] > limits.MAX_PIXELS:
        raise InputError(f"An image is past the limit of {limits.MAX_PIXELS:,} pixels.")
    if values.dtype.kind == "f" and 255 < values.max() < 400:  # overshoot, as from sharpening
        values = values.clip(max=255)
    try:
        values = values[..., :3] if values.dtype == np.uint8 else depth.to_8_bits(values[..., :3])
    except ValueError as error:
        raise InputError(f"An image cannot be used: {error}. Was it normalised?") from None
    return np.require(np.broadcast_to(values, (*values.shape[:2], 3)), requirements=("C", "W"))
