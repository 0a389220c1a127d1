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
from rawlight.colour import TYPICAL, Colour, decode_srgb, encode_srgb
from rawlight.errors import InputError
from rawlight.frame import RGGB, Frame, Pattern, by_filter, filters_of
from rawlight.sensor import Sensor, analogue_read_variance_e2, clipping_dn, to_dn

SIMULATED = "simulated from sRGB"
_MAX_EXPOSURE = 1e6
_BAND_ROWS = 256


def develop(frame: Frame, exposure: float = 1) -> Array:
    """Develop a frame to sRGB, as in `develop(read("street.ARW").upright())`.

    The result is float32 from 0 to 255, (..., rows, columns, 3), an array or tensor as given.
    It is bilinear, with the file's white balance and colour matrix, and no tone curve, denoising or
    automatic exposure. `exposure` multiplies the light.
    """
    _check_exposure(exposure)
    if frame.black_dn is None or frame.white_dn is None:
        raise InputError(f"{frame.source}: states no levels. Give --black and --white, in DN.")
    levels = Sensor(1, 0, frame.black_dn, frame.white_dn)  # which checks them
    mosaic = frame.mosaic_dn
    clipping = levels.white_dn if frame.is_ours else clipping_dn(mosaic, levels, frame.cfa)
    if is_tensor(mosaic):
        return _develop_rows(frame, levels, clipping, exposure, mosaic)
    rgb = np.empty((*mosaic.shape, 3), dtype=np.float32)
    # In bands, which bounds memory. Each has a margin, and starts where the tiles do.
    margin = math.lcm(8, len(frame.cfa or " "), len(np.atleast_2d(np.asarray(levels.black_dn))))
    step = margin * math.ceil(_BAND_ROWS / margin)
    for start in range(0, mosaic.shape[-2], step):
        above = min(start, margin)
        rows = mosaic[..., start - above : start + step + margin, :]
        band = _develop_rows(frame, levels, clipping, exposure, rows)
        rgb[..., start : start + step, :, :] = band[..., above : above + step, :, :]
    return rgb


def _develop_rows(
    frame: Frame, levels: Sensor, clipping: Level, exposure: float, rows_dn: Array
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
    planes = demosaic(balanced, frame.cfa, colour.filters)
    if clipping != levels.white_dn:
        # A colour that clips early is only a lower bound, and is raised to the brightest beside
        # it. Scaling the whole frame to that level instead would be an automatic exposure.
        is_clipped = floats(mosaic >= spread(clipping, mosaic), mosaic)
        brightest = library(planes).amax(planes, -1)[..., None]
        planes = planes + demosaic(is_clipped, frame.cfa, colour.filters) * (brightest - planes)
    srgb_from_camera = constant(exposure * np.linalg.pinv(colour.camera_from_srgb).T, mosaic)
    return 255 * encode_srgb((planes @ srgb_from_camera).clip(0, 1))


def demosaic(mosaic: Array, cfa: Pattern, filters: str) -> Array:
    """A plane for each of `filters`, (..., rows, columns, filters). The edges are reflected.

    A pixel keeps its own colour, and takes the others from their nearest ones. For a Bayer pattern
    that is bilinear interpolation.
    """
    if mosaic.shape[-2] < max(2, len(cfa)) or mosaic.shape[-1] < max(2, len(cfa[0])):
        raise InputError(f"A mosaic of {tuple(mosaic.shape)} is smaller than its colour pattern.")
    is_square = len(cfa) == len(cfa[0]) == 2
    planes = []
    for name in filters:
        tile = np.array([[float(each == name) for each in row] for row in cfa])
        known = spread(tile.tolist(), mosaic)
        plane = mosaic * known
        if is_square:  # reflection continues such a pattern, so the weights repeat with it
            plane = plane + _blur(plane) * spread(((1 - tile) / _blur(tile)).tolist(), mosaic)
        while not (is_square or known.all()):  # once, unless the pattern is sparse
            weights = _blur(known)
            plane = plane + (1 - known) * _blur(plane) / weights.clip(min=1)
            known = floats(weights > 0, mosaic)
        planes.append(plane)
    return library(mosaic).stack(planes, -1)


def _blur(values: Array) -> Array:
    """By 1 2 1 along both axes, with reflected edges."""
    join = library(values).concatenate
    tall = join([values[..., 1:2, :], values, values[..., -2:-1, :]], -2)
    pairs = tall[..., 1:, :] + tall[..., :-1, :]
    values = pairs[..., 1:, :] + pairs[..., :-1, :]
    wide = join([values[..., 1:2], values, values[..., -2:-1]], -1)
    pairs = wide[..., 1:] + wide[..., :-1]
    return pairs[..., 1:] + pairs[..., :-1]


def unprocess(
    rgb: Array, sensor: Sensor, *, seed: int, exposure: float = 1, cfa: Pattern = RGGB
) -> Frame:
    """Simulate the RAW frame of a photo (Brooks et al., 2019): `unprocess(rgb, sensor, seed=0)`.

    `rgb` is from 0 to 255, (..., rows, columns, 3). The photo is taken to be light without noise,
    of which white fills green pixels at an exposure of 1. Unlike in that paper, the colour gains
    are fixed and there is no tone curve, so that `develop` undoes this.
    """
    _check_exposure(exposure)
    mosaic = expose(expected_electrons(rgb, sensor, cfa), sensor, exposure, seed=seed)
    frame = Frame(mosaic, cfa, colour=TYPICAL)
    return frame.recorded(
        mosaic if is_tensor(mosaic) else mosaic.astype(np.uint16), sensor, SIMULATED
    )


def expose(expected_e: Array, sensor: Sensor, exposure: float = 1, *, seed: int) -> Array:
    """Whole DN as float32, from `exposure` times each pixel's noise-free electrons."""

    def work(band: Array, row: int, draws: Draws) -> Array:
        read = (0 * band + analogue_read_variance_e2(sensor, band, row)).clip(min=0) ** 0.5
        return to_dn(draws.poisson(exposure * band) + draws.normal(read), sensor, row)

    return sample(work, expected_e, seed, exposure)


def exposure_for(rgb: Array, sensor: Sensor, electrons: float, cfa: Pattern = RGGB) -> float:
    """The exposure at which `unprocess` gives a pixel this many electrons, on average."""
    at_1 = float(expected_electrons(rgb, sensor, cfa).mean())
    if not (at_1 > 0 and electrons > 0):
        raise InputError("The electrons must be above 0, and the photo not all black.")
    return electrons / at_1


def expected_electrons(rgb: Array, sensor: Sensor, cfa: Pattern = RGGB) -> Array:
    """What each pixel collects of a photo at an exposure of 1, on average: (..., rows, columns)."""
    if rgb.ndim < 3 or rgb.shape[-1] != 3:
        raise InputError(f"A photo is rows, columns and R G B, not the shape {tuple(rgb.shape)}.")
    if filters_of(cfa) != TYPICAL.filters:
        raise InputError(f"A photo needs a pattern of R, G and B, not {''.join(cfa)}.")
    values = floats(rgb, rgb)
    if not (float(values.min()) >= 0 and float(values.max()) <= 255):
        raise InputError("A photo's values must be from 0 to 255.")
    response = TYPICAL.neutral[:, None] * TYPICAL.camera_from_srgb
    light = sum(  # on each pixel, as a fraction of full scale
        decode_srgb(values[..., at] / 255)
        * spread(by_filter(cfa, dict(zip("RGB", response[:, at], strict=True))), values[..., at])
        for at in range(3)
    )
    black, gain = (spread(level, light) for level in (sensor.black_dn, sensor.gain_dn_per_e))
    return light * ((sensor.white_dn - black) / gain)


def _check_exposure(exposure: float) -> None:
    if not 0 < exposure <= _MAX_EXPOSURE:
        raise InputError(f"The exposure is {exposure:g}; expected a multiple of the light, as 0.5.")
