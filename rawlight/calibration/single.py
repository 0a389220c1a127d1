"""A sensor from ordinary frames: from their noise, roughly, or from a DNG's NoiseProfile.

Like Foi et al. (2008), the estimate fits a line to the variance of smooth areas against their mean.
Blocks are judged smooth by their low frequencies and measured by their high ones. The two are
independent under noise, so choosing does not bias the measurement. Texture and the sensor's fixed
pattern still count as noise, which makes the gain too high.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rawlight.arrays import spread
from rawlight.calibration.curve import Calibration, Floats, TransferCurve, of_one_camera, planes
from rawlight.errors import InputError
from rawlight.frame import Frame, mean_by_filter
from rawlight.levels import check_black, check_scale
from rawlight.sensor import Sensor, clipping_dn

_SIDE, _BINS, _SMOOTHEST = 8, 16, 0.1
_MIN_BLOCKS_PER_BIN = 100
_INDEX = np.arange(_SIDE)
_DCT = (
    np.cos(np.pi * np.outer(_INDEX, _INDEX + 0.5) / _SIDE)
    * np.sqrt((1 + (_INDEX > 0)) / _SIDE)[:, None]
)
_FREQUENCY = np.add.outer(_INDEX, _INDEX)
_IS_LOW, _IS_HIGH = (_FREQUENCY > 0) & (_FREQUENCY < 8), _FREQUENCY >= 8
_ROUNDING_DN2 = 1 / 12


def from_images(frames: Iterable[Frame]) -> Calibration:
    """Pooled over the frames of each ISO. They must state their black and white levels."""
    points, first = defaultdict(list), dict[float | None, Frame]()
    for frame in of_one_camera(frames):
        points[frame.iso].append(noise_points(frame))
        first.setdefault(frame.iso, replace(frame, mosaic_dn=None))
    curves = {iso: _fit(np.concatenate(points[iso]), frame) for iso, frame in first.items()}
    return Calibration(curves, "rough")


def from_noise_profiles(frames: Iterable[Frame]) -> Calibration:
    """The mean over colours and over the frames of each ISO. The profile is the maker's word."""
    rows, last = defaultdict(list), dict[float | None, Frame]()
    for frame in of_one_camera(frames):
        if frame.gain_dn_per_e is None or frame.read_noise_dn is None:
            raise InputError(f"{frame.source}: has no NoiseProfile. Use another --method.")
        rows[frame.iso].append([np.mean(frame.gain_dn_per_e), np.mean(frame.read_noise_dn)])
        last[frame.iso] = replace(frame, mosaic_dn=None)
    curves = {}
    for iso, frame in last.items():
        gain, noise = np.mean(rows[iso], axis=0).tolist()
        curves[iso] = TransferCurve(
            gain, noise, mean_by_filter(frame.cfa, frame.black_dn or 0), frame.white_dn
        )
    return Calibration(curves, "measured")


def rough_read_noise_dn(frame: Frame, gain_dn_per_e: float) -> float | None:
    """The fitted line's at no signal, or else what the shot noise of that gain leaves over.

    None if neither is above the noise of rounding, as in a frame with nothing dark in it.
    """
    if not len(points := noise_points(frame)):
        return None
    with suppress(InputError):
        if (fitted := _fit(points, frame).read_noise_dn) > _ROUNDING_DN2**0.5:
            return fitted
    signals, variances = points[:3].T
    excess = float(np.median(variances - gain_dn_per_e * signals.clip(min=0)))
    return excess**0.5 if excess > _ROUNDING_DN2 else None


def noise_points(frame: Frame) -> Floats:
    """Rows of signal above black and variance, from dark to bright. There may be none."""
    if frame.black_dn is None or frame.white_dn is None:
        raise InputError(f"{frame.source}: states no levels. Give --black and --white, in DN.")
    corner = np.zeros((len(frame.cfa), len(frame.cfa[0])) if frame.cfa else (1, 1))
    black = corner + spread(frame.black_dn, corner)
    levels = Sensor(1, 0, frame.black_dn, frame.white_dn)
    check_scale(frame, frame.white_dn)
    check_black(frame, levels)
    white = int(np.min(clipping_dn(frame.mosaic_dn, levels, frame.cfa)))
    blocks = np.concatenate(
        [
            _blocks(frame.mosaic_dn[where], float(black[where][0, 0]), white)
            for _, where in planes(frame)
        ]
    )
    if not (bins := min(_BINS, len(blocks) // _MIN_BLOCKS_PER_BIN)):
        return np.zeros((0, 2))
    points = []
    for alike in np.array_split(blocks[blocks[:, 0].argsort()], bins):
        smooth = alike[alike[:, 1].argsort()[: round(_SMOOTHEST * len(alike))]]
        points.append(smooth[:, [0, 2]].mean(axis=0))
    return np.array(points)


def _blocks(plane: Floats, black_dn: float, white_dn: int) -> Floats:
    """For each block that is not clipped: its signal, and its low and high frequencies' power."""
    found = [np.zeros((0, 3))]
    across = plane.shape[1] // _SIDE
    for top in range(0, plane.shape[0] - _SIDE + 1, _SIDE):
        tiles = (
            plane[top : top + _SIDE, : across * _SIDE].reshape(_SIDE, across, _SIDE).swapaxes(0, 1)
        )
        tiles = tiles[(tiles.min(axis=(1, 2)) > 0) & (tiles.max(axis=(1, 2)) < 0.9 * white_dn)]
        power = (_DCT @ tiles @ _DCT.T) ** 2
        low, high = (power[:, band].mean(axis=1) for band in (_IS_LOW, _IS_HIGH))
        rows = np.column_stack([tiles.mean(axis=(1, 2)) - black_dn, low, high])
        found.append(rows[high > _ROUNDING_DN2 / 100])  # a flat block is clipped or painted
    return np.concatenate(found)


def _fit(points: Floats, frame: Frame) -> TransferCurve:
    signals, variances = points.T
    if len(points) < 3 or variances.max() < 2 * variances.min():
        raise InputError(
            f"{frame.source}: has too few smooth areas of different brightness to estimate from. "
            "Give more frames, or calibrate with pairs."
        )
    used = np.ones(len(points), dtype=bool)
    for _ in range(4):  # texture only ever adds, so points well above the line are left out
        gain, floor = np.polyfit(signals[used], variances[used], 1, w=1 / variances[used])
        below = variances <= 1.15 * (gain * signals + floor)
        used = below if below.sum() >= 3 else used
    if gain <= 0:
        raise InputError(
            f"{frame.source}: its noise does not grow with the light. Is it a RAW frame?"
        )
    noise = max(float(floor), _ROUNDING_DN2) ** 0.5
    black = mean_by_filter(frame.cfa, frame.black_dn or 0)
    return TransferCurve(float(gain), noise, black, frame.white_dn, signals, variances, used)
