"""The frame that a sensor would have recorded in less light.

A real frame already holds shot and read noise, so scaling it leaves too little, and adding fresh
noise to that gives too much. Instead each electron is kept by chance, which turns Poisson light
into weaker Poisson light, and only the missing part of the read noise is added.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from rawlight.arrays import Array, Draws, is_tensor, sample, spread
from rawlight.errors import InputError
from rawlight.sensor import Sensor, analogue_read_variance_e2, check_factor, to_dn, to_electrons

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Variant:
    noise_aware: bool
    takes_gain: bool  # from the target sensor
    takes_rest: bool  # its black level, white level and read noise too

    def recorded_by(self, source: Sensor, target: Sensor) -> Sensor:
        if self.takes_rest:
            return target
        return replace(source, gain_dn_per_e=target.gain_dn_per_e) if self.takes_gain else source


# The four that the low-light paper compares in its Table 6.
VARIANTS = {
    "plain": Variant(noise_aware=False, takes_gain=False, takes_rest=False),
    "plain-gain": Variant(noise_aware=False, takes_gain=True, takes_rest=False),
    "noise-aware-gain": Variant(noise_aware=True, takes_gain=True, takes_rest=False),
    "noise-aware": Variant(noise_aware=True, takes_gain=True, takes_rest=True),
}


def darken(
    mosaic_dn: Array,
    sensor: Sensor,
    factor: float,
    *,
    seed: int,
    target: Sensor | None = None,
    variant: str = "noise-aware",
) -> Array:
    """Record a mosaic in `factor` times the light, as in `darken(mosaic, sensor, 0.01, seed=0)`.

    `target` is the sensor that records it, by default `sensor`.
    `mosaic_dn` is a NumPy array or a tensor of shape (..., rows, columns), and the result is the
    same kind, on the same device. `arrays.sample` says what the seed and the result's type are.
    """
    check_factor(factor)
    if variant not in VARIANTS:
        raise InputError(f"No variant is named {variant!r}. There are {', '.join(VARIANTS)}.")
    rule = VARIANTS[variant]
    camera = rule.recorded_by(sensor, target or sensor)
    if rule.noise_aware and is_too_noisy(sensor, factor, camera):
        log.warning(
            "The source leaves %.2g e of read noise, more than the target's %.2g e, so the result "
            "is too noisy.",
            *(factor * sensor.read_noise_e, camera.read_noise_e),
        )

    def work(band_dn: Array, row: int, draws: Draws) -> Array:
        if factor == 1 and camera == sensor:  # even pixels past the white level stay as they are
            return band_dn + 0
        electrons = to_electrons(band_dn, sensor, row)
        if not rule.noise_aware:
            return to_dn(factor * electrons, camera, row)
        before = spread(sensor.read_noise_dn, band_dn, row) / spread(
            sensor.gain_dn_per_e, band_dn, row
        )
        after = analogue_read_variance_e2(camera, band_dn, row)
        return to_dn(thin(electrons, factor, before**2, after, draws), camera, row)

    return sample(work, mosaic_dn if is_tensor(mosaic_dn) else np.asarray(mosaic_dn), seed, factor)


def is_too_noisy(source: Sensor, factor: float, target: Sensor) -> bool:
    """Whether the read noise that darkening leaves is already more than the target's."""
    return target.read_noise_e < factor * source.read_noise_e * 0.999


def thin(
    electrons: Array, factor: float, read_before_e2: Array, read_after_e2: Array, draws: Draws
) -> Array:
    """Electrons in `factor` times the light, given the read variance that is there and is wanted.

    The mean is exact, and so is the variance unless the noise to add would be negative. Read noise
    is thinned as if it were light, so from a dark source the third cumulant is too high by
    `3 * factor**2 * (1 - factor) * read_before_e2`.
    """
    whole = electrons.round().clip(min=0)
    rest = electrons - whole  # a fraction, or all of a negative reading
    lacking = read_after_e2 - factor**2 * read_before_e2 + factor * (1 - factor) * rest
    return draws.binomial(whole, factor) + factor * rest + draws.normal(lacking.clip(min=0) ** 0.5)
