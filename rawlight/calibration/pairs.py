"""Photon transfer, as in the EMVA 1288 standard.

Two frames of one exposure differ only by their temporal noise, whatever the scene or the sensor's
fixed pattern, so half the variance of their difference is that noise.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
from statistics import NormalDist

import numpy as np

from rawlight.boxes import piles_up
from rawlight.calibration.curve import Calibration, Floats, TransferCurve, of_one_camera, planes
from rawlight.errors import InputError
from rawlight.frame import Frame

log = logging.getLogger(__name__)

LINEAR_UP_TO = 0.7  # of saturation, as the standard says
_MAX_AT_ZERO, _MIN_ABOVE_ZERO = 0.02, 0.1  # of a dark frame's pixels
_MAX_MISMATCH = 0.05  # between a pair's signals; lamps flicker by less


@dataclass(frozen=True)
class _Point:
    """One colour of one pair."""

    filter: str
    means_dn: tuple[float, float]
    variance_dn2: float
    top_dn: int
    is_clipped: bool  # at that value
    is_cut: bool  # over so much of the frame that it is of no use
    share_at_zero: float
    white_dn: int | None
    names: str

    @property
    def mean_dn(self) -> float:
        return sum(self.means_dn) / 2


def from_pairs(frames: Iterable[Frame], darks: Iterable[Frame]) -> Calibration:
    """Both come in pairs, one frame after the other. Each ISO needs dark frames of its own.

    Saturated pairs may be among them, and then show the white level.
    """
    lit, dark = _points(frames), _points(darks)
    if not lit:
        raise InputError("Give at least one pair of lit frames.")
    if lacking := [iso for iso in lit if iso not in dark]:
        at = f" at ISO {lacking[0]:g}" if lacking[0] else ""
        raise InputError(
            f"Give a pair of dark frames{at}, with the lens covered: --dark A --dark B."
        )
    curves = {iso: _fit(lit[iso], dark[iso]) for iso in lit}
    return Calibration(curves, "rough" if any(c.is_rough for c in curves.values()) else "measured")


def _points(frames: Iterable[Frame]) -> dict[float | None, list[_Point]]:
    points, remaining = defaultdict(list), of_one_camera(frames)
    for first in remaining:
        if (second := next(remaining, None)) is None:
            raise InputError(f"{first.source}: has no partner. Give two frames of each exposure.")
        names = f"{first.source} and {second.source}"
        if len({(f.mosaic_dn.shape, f.cfa, f.iso) for f in (first, second)}) > 1:
            raise InputError(f"{names}: are no pair, as their size, pattern or ISO differs.")
        sites = defaultdict(list)
        for name, where in planes(first):
            sites[name].append(where)
        for name, places in sites.items():
            a, b = (
                np.concatenate([f.mosaic_dn[p].ravel() for p in places]) for f in (first, second)
            )
            points[first.iso].append(_measure(name, a.astype("f4"), b.astype("f4"), first, names))
    return dict(points)


def _measure(name: str, a: Floats, b: Floats, first: Frame, names: str) -> _Point:
    top, is_clipped = int(a.max()), piles_up(a)
    # A lamp in the picture need not cost the rest. The sum is independent of the difference.
    is_cut = is_clipped and (keep := a + b < 1.6 * top).mean() < 0.5
    if is_clipped and not is_cut:
        a, b = a[keep], b[keep]
    total, difference = (each - each.mean(dtype=np.float64).astype("f4") for each in (a + b, a - b))
    # Light that flickers between the two leaves some of the scene in their difference.
    scene, shared = (float((total * each).mean(dtype=np.float64)) for each in (total, difference))
    variance = float(difference.var(dtype=np.float64)) - (shared**2 / scene if scene else 0)
    return _Point(
        name,
        means_dn=(float(a.mean(dtype=np.float64)), float(b.mean(dtype=np.float64))),
        variance_dn2=max(variance, 0) / 2,
        top_dn=top,
        is_clipped=is_clipped,
        is_cut=bool(is_cut),
        share_at_zero=float((a == 0).mean()),
        white_dn=first.white_dn,
        names=names,
    )


def _uncut(dark: _Point) -> _Point:
    """The Gaussian that gives this dark pair's mean and share of zeros when it is cut off at 0 DN.

    Its spread takes in the fixed pattern, which the cut keeps from cancelling.
    """
    above = 1 - dark.share_at_zero
    if above < _MIN_ABOVE_ZERO:
        raise InputError(
            f"{dark.names}: are nearly all 0, so they show no read noise. Raise the camera's "
            "black level, or give frames from which it has not been subtracted."
        )
    z = NormalDist().inv_cdf(dark.share_at_zero)  # of 0.5 DN, under which a value rounds to 0
    spread = (dark.mean_dn - above / 2) / (NormalDist().pdf(z) - z * above)
    shift = 0.5 - z * spread - dark.mean_dn
    means_dn = (dark.means_dn[0] + shift, dark.means_dn[1] + shift)
    return replace(dark, means_dn=means_dn, variance_dn2=dark.variance_dn2 and spread**2)


def _fit(lit: list[_Point], dark: list[_Point]) -> TransferCurve:
    filters = dict.fromkeys(point.filter for point in dark)
    if filters.keys() != {point.filter for point in lit}:
        raise InputError("The dark frames have another colour pattern than the lit ones.")
    is_rough = any(point.share_at_zero > _MAX_AT_ZERO for point in dark)
    dark = [_uncut(point) if point.share_at_zero > _MAX_AT_ZERO else point for point in dark]
    black = {f: float(np.mean([p.mean_dn for p in dark if p.filter == f])) for f in filters}
    dark_variance = float(np.mean([point.variance_dn2 for point in dark]))
    for point in [*lit, *dark]:
        first, second = (mean - black[point.filter] for mean in point.means_dn)
        if abs(first - second) > _MAX_MISMATCH * abs(first) + point.variance_dn2**0.5 + 1:
            raise InputError(
                f"{point.names}: are no pair, as their means are {point.means_dn[0]:.1f} and "
                f"{point.means_dn[1]:.1f} DN. Give the two frames of each exposure together."
            )

    signals = np.array([point.mean_dn - black[point.filter] for point in lit])
    variances = np.array([point.variance_dn2 for point in lit])
    top = max(point.top_dn for point in lit)
    is_cut = np.array([point.is_cut for point in lit])
    # Many cameras clip below the white level that their files state.
    seen = top if any(point.is_clipped and point.top_dn == top for point in lit) else None
    white_dn = min(filter(None, (lit[0].white_dn, seen)), default=None)
    if white_dn and top > 1.1 * white_dn:
        raise InputError(f"The frames reach {top} DN, which is past the white level of {white_dn}.")
    # A full well flattens the noise, even below the white level.
    is_full = (signals > signals[variances.argmax()]) & (variances < 0.8 * variances.max())
    limits = [*signals[is_full], *([white_dn - min(black.values())] if white_dn else [])]
    used = ~is_cut & (signals > 0) & (signals <= LINEAR_UP_TO * min(limits, default=np.inf))
    if twins := next((p for p in [*compress(lit, used), *dark] if p.variance_dn2 == 0), None):
        raise InputError(f"{twins.names}: are the same frame. A pair is two, taken in turn.")
    excess = variances - dark_variance
    if not used.any() or excess[used].max() < 0.2 * dark_variance:
        raise InputError(
            "No pair is both clearly brighter than the dark frames and under 70% of saturation. "
            "Take some at about a tenth to a half of the white level."
        )
    gain = float(signals[used] @ excess[used] / (signals[used] @ signals[used]))
    if (worst := np.abs(variances / (gain * signals + dark_variance) - 1)[used].max()) > 0.2:
        is_rough = True
        log.warning(
            "A pair lies %.0f%% off the fitted line, so the gain is doubtful. Did the scene or the "
            "light change within a pair? See --plot.",
            100 * worst,
        )
    return TransferCurve(
        gain, dark_variance**0.5, black, white_dn, signals, variances, used, is_rough
    )
