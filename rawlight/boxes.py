"""The light in boxes on a mosaic. For boxes drawn on a picture, use its `Frame.upright()`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rawlight.arrays import Array, Level, floats, spread
from rawlight.errors import InputError
from rawlight.sensor import Sensor, clipping_dn, to_electrons

_BAND_ROWS = 256  # converted at once, which bounds memory


def mean_electrons(
    mosaic_dn: Array, sensor: Sensor, boxes_xyxy: ArrayLike | None = None
) -> NDArray[np.float64]:
    """Average the pixels in each box, as in `mean_electrons(mosaic, sensor, [[0, 0, 40, 99]])`.

    With no boxes, the one box is the whole mosaic. A box that holds no pixel's centre gives NaN.
    """
    return _means(
        mosaic_dn,
        sensor.tile_columns,
        boxes_xyxy,
        lambda band, row: to_electrons(band, sensor, row),
    )


def saturated_share(
    mosaic_dn: Array,
    sensor: Sensor,
    boxes_xyxy: ArrayLike | None = None,
    cfa: Sequence[str] | None = None,
) -> NDArray[np.float64]:
    """Measure the fraction of each box that is clipped, with the arguments of `mean_electrons`.

    A colour may clip under the white level: see `clipping_dn`, which `cfa` is for.
    """
    return share_from(mosaic_dn, clipping_dn(mosaic_dn, sensor, cfa), boxes_xyxy)


def share_from(
    mosaic_dn: Array, level_dn: Level, boxes_xyxy: ArrayLike | None = None
) -> NDArray[np.float64]:
    """The fraction of each box's pixels that are at the level or above it."""

    def reaches(band: Array, row: int) -> Array:
        return floats(floats(band, band) >= spread(level_dn, band, row), band)

    return _means(mosaic_dn, np.atleast_2d(np.asarray(level_dn)).shape[1], boxes_xyxy, reaches)


def piles_up(mosaic_dn: NDArray[Any]) -> bool:
    """Whether many pixels are at the highest value and few just under it: a sign of clipping."""
    top = float(mosaic_dn.max())
    at_top, under = (int(np.count_nonzero(mosaic_dn == top - step)) for step in (0, 1))
    return at_top > max(0.002 * mosaic_dn.size, 2 * under + 5)


def _means(
    mosaic: Array,
    tile_columns: int,
    boxes_xyxy: ArrayLike | None,
    value_of: Callable[[Array, int], Array],
) -> NDArray[np.float64]:
    if mosaic.ndim != 2:
        raise InputError(
            f"Boxes are for one mosaic of rows and columns, not {tuple(mosaic.shape)}."
        )
    height, width = mosaic.shape
    boxes = np.array([0, 0, width, height] if boxes_xyxy is None else boxes_xyxy, dtype=np.float64)
    if boxes.size and (boxes.shape[-1] != 4 or not np.isfinite(boxes).all()):
        raise InputError("Each box must be four finite numbers: x1 y1 x2 y2.")
    if ((boxes := boxes.reshape(-1, 4))[:, 2:] < boxes[:, :2]).any():
        raise InputError("A box's corners are swapped. It looks like xywh; expected x1 y1 x2 y2.")
    means = []
    for x1, y1, x2, y2 in np.ceil(boxes - 0.5).clip(0, [width, height] * 2).astype(int).tolist():
        left = x1 - x1 % tile_columns
        bands = (
            (mosaic[row : min(y2, row + _BAND_ROWS), left:x2], row)
            for row in range(y1, y2, _BAND_ROWS)
        )
        total = sum(float(value_of(band, row)[:, x1 - left :].sum()) for band, row in bands)
        means.append(total / sites if (sites := (x2 - x1) * (y2 - y1)) else np.nan)
    return np.array(means, dtype=np.float64)
