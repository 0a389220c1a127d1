"""From a mosaic to an sRGB picture, and from a photo to a mosaic. Each undoes the other."""

import math

import numpy as np

from rawlight.arrays import (
    Array,
    Draws,
    Level,
    constant,
    floats,
    is_tensor,
    library,
    sample,
    spread,
)
from rawlight.colour import TYPICAL, Colour, Matrix, decode_srgb, encode_srgb
from rawlight.demosaicing import demosaic, interpolate
from rawlight.errors import InputError
from rawlight.frame import RGGB, Doubt, Frame, Pattern, by_filter, filters_of
from rawlight.sensor import Sensor, analogue_read_variance_e2, clipping_dn, to_dn

_MAX_EXPOSURE = 1e6
_BAND_ROWS = 128
_LINEAR_OF_BYTE = decode_srgb(np.arange(256, dtype=np.float32) / 255)


def develop(frame: Frame, exposure: float = 1, *, clean: Array | None = None) -> Array:
    """Develop a frame to sRGB, as in `develop(read("street.ARW").upright())`.

    The result is float32 from 0 to 255, (..., rows, columns, 3), an array or tensor as given.
    It has the file's white balance and colour matrix, and no tone curve, denoising or automatic
    exposure. `exposure` multiplies the light.

    `clean` is for a frame simulated from a photo: the photo's `linear_light`, scaled as the frame
    is exposed. A photo has been demosaiced once already, and a second time would blur it. So the
    result is `clean + demosaic(frame - mosaic of clean)`: the photo, and only the sensor's noise.
    """
    _check_exposure(exposure)
    if frame.black_dn is None or frame.white_dn is None:
        raise InputError(f"{frame.source}: states no levels. Give --black and --white, in DN.")
    levels = Sensor(1, 0, frame.black_dn, frame.white_dn)  # which checks them
    mosaic = frame.mosaic_dn
    clipping = levels.white_dn if frame.is_ours else clipping_dn(mosaic, levels, frame.cfa)
    if is_tensor(mosaic):
        return _develop_rows(frame, levels, clipping, exposure, mosaic, clean)
    rgb = np.empty((*mosaic.shape, 3), dtype=np.float32)
    # In bands, which bounds memory. Each has a margin, and starts where the tiles do.
    margin = math.lcm(8, len(frame.cfa or " "), len(np.atleast_2d(np.asarray(levels.black_dn))))
    step = margin * math.ceil(_BAND_ROWS / margin)
    for start in range(0, mosaic.shape[-2], step):
        above = min(start, margin)
        rows = slice(start - above, start + step + margin)
        clean_rows = None if clean is None else clean[..., rows, :, :]
        band = _develop_rows(frame, levels, clipping, exposure, mosaic[..., rows, :], clean_rows)
        rgb[..., start : start + step, :, :] = band[..., above : above + step, :, :]
    return rgb


def _develop_rows(
    frame: Frame, levels: Sensor, clipping: Level, exposure: float, rows_dn: Array, clean: Array
) -> Array:
    mosaic = floats(rows_dn, rows_dn)
    black = spread(levels.black_dn, mosaic)
    light = (mosaic - black) / (levels.white_dn - black)
    if frame.cfa is None:
        return 255 * library(light).stack([encode_srgb((exposure * light).clip(0, 1))] * 3, -1)
    colour = frame.colour or Colour.ideal(filters_of(frame.cfa))
    neutral = by_filter(frame.cfa, dict(zip(colour.filters, colour.neutral, strict=True)))
    # Clipped where the most sensitive colour saturates, or highlights would turn pink.
    balanced = (light / spread(neutral, mosaic)).clip(max=1)
    if clean is not None:
        balanced = balanced - _mosaic_of(clean, frame.cfa, colour.camera_from_srgb)
    planes = demosaic(balanced, frame.cfa, colour.filters)
    if clipping != levels.white_dn:
        # A colour that clips early is only a lower bound, and is raised to the brightest beside
        # it. Scaling the whole frame to that level instead would be an automatic exposure.
        is_clipped = floats(mosaic >= spread(clipping, mosaic), mosaic)
        brightest = library(planes).amax(planes, -1)[..., None]
        planes = planes + interpolate(is_clipped, frame.cfa, colour.filters) * (brightest - planes)
    linear = planes @ constant(np.linalg.pinv(colour.camera_from_srgb).T, mosaic)
    if clean is not None:
        linear += clean
    return 255 * encode_srgb((exposure * linear).clip(0, 1))


def unprocess(
    rgb: Array, sensor: Sensor, *, seed: int, exposure: float = 1, cfa: Pattern = RGGB
) -> Frame:
    """Simulate the RAW frame of a photo (Brooks et al., 2019): `unprocess(rgb, sensor, seed=0)`.

    `rgb` is from 0 to 255, (..., rows, columns, 3). The photo is taken to be light without noise,
    of which white fills green pixels at an exposure of 1. Unlike in that paper, the colour gains
    are fixed and there is no tone curve, so that `develop` undoes this.
    """
    _check_exposure(exposure)
    mosaic = expose(expected_electrons(linear_light(rgb), sensor, cfa), sensor, exposure, seed=seed)
    frame = Frame(mosaic, cfa, colour=TYPICAL)
    return frame.recorded(
        mosaic if is_tensor(mosaic) else mosaic.astype(np.uint16), sensor, Doubt.SIMULATED.value
    )


def expose(expected_e: Array, sensor: Sensor, exposure: float = 1, *, seed: int) -> Array:
    """Whole DN as float32, from `exposure` times each pixel's noise-free electrons."""

    def work(band: Array, row: int, draws: Draws) -> Array:
        read = (0 * band + analogue_read_variance_e2(sensor, band, row)).clip(min=0) ** 0.5
        return to_dn(draws.poisson(exposure * band) + draws.normal(read), sensor, row)

    return sample(work, expected_e, seed, exposure)


def exposure_for(rgb: Array, sensor: Sensor, electrons: float, cfa: Pattern = RGGB) -> float:
    """The exposure at which `unprocess` gives a pixel this many electrons, on average."""
    at_1 = float(expected_electrons(linear_light(rgb), sensor, cfa).mean())
    if not (at_1 > 0 and electrons > 0):
        raise InputError("The electrons must be above 0, and the photo not all black.")
    return electrons / at_1


def linear_light(rgb: Array) -> Array:
    """A photo's light as float32 from 0 to 1, from its sRGB values from 0 to 255."""
    if rgb.ndim < 3 or rgb.shape[-1] != 3:
        raise InputError(f"A photo is rows, columns and R G B, not the shape {tuple(rgb.shape)}.")
    if rgb.dtype == np.uint8:
        return _LINEAR_OF_BYTE[rgb]
    values = floats(rgb, rgb)
    if not (float(values.min()) >= 0 and float(values.max()) <= 255):
        raise InputError("A photo's values must be from 0 to 255.")
    return decode_srgb(values / 255)


def expected_electrons(linear: Array, sensor: Sensor, cfa: Pattern = RGGB) -> Array:
    """What each pixel collects of a photo's `linear_light` at an exposure of 1, on average."""
    if filters_of(cfa) != TYPICAL.filters:
        raise InputError(f"A photo needs a pattern of R, G and B, not {''.join(cfa)}.")
    light = _mosaic_of(linear, cfa, TYPICAL.neutral[:, None] * TYPICAL.camera_from_srgb)
    black, gain = (spread(level, light) for level in (sensor.black_dn, sensor.gain_dn_per_e))
    return light * ((sensor.white_dn - black) / gain)


def _mosaic_of(linear: Array, cfa: Pattern, response: Matrix) -> Array:
    """What each pixel's filter passes. `response` has a row for each filter, over R, G and B."""
    tiles = (by_filter(cfa, dict(zip(filters_of(cfa), row, strict=True))) for row in response.T)
    return sum(linear[..., at] * spread(tile, linear[..., at]) for at, tile in enumerate(tiles))


def _check_exposure(exposure: float) -> None:
    if not 0 < exposure <= _MAX_EXPOSURE:
        raise InputError(f"The exposure is {exposure:g}; expected a multiple of the light, as 0.5.")
