"""Whether a frame's numbers can be the DN of a sensor with given black and white levels."""

import numpy as np

from rawlight.arrays import on_host
from rawlight.errors import InputError
from rawlight.frame import Frame
from rawlight.sensor import MAX_WHITE_DN, Sensor

_LEAST_STEP = 4  # some cameras' compression leaves steps of 2
_PADDED_WHITES = {2**16 - 2**bits: 2**bits for bits in (2, 4, 6, 8)}  # and the step of each


def check_scale(frame: Frame, white_dn: float) -> None:
    """Refuse numbers that are in another unit than the white level.

    Three things show the unit: the numbers' type, the highest of them, and the step between them.
    """
    mosaic = on_host(frame.mosaic_dn)
    top, step = float(mosaic.max()), None if frame.white_dn == white_dn else _step(frame)
    is_power_of_two = int(white_dn).bit_count() == 1  # as 4096 is typed for 4095
    if mosaic.dtype == np.uint8 and white_dn > 255:
        found = "holds numbers of 8 bits, which cannot reach"
        advice = 'If they are the bytes of a buffer, unpack them first, as with .view("<u2").'
    elif top > 1.5 * white_dn:
        found = f"reaches {top:,.0f} DN, far past"
        advice = "Were its numbers scaled up to 16 bits? Then so must the gain and the levels be."
    elif step and step >= _LEAST_STEP and white_dn < 2**15 and (white_dn % step or is_power_of_two):
        found = f"its values lie {step} apart, so it has been scaled up, unlike"
        advice = (
            f"Divide it by {step}, or multiply the gain and the levels. If the sensor itself "
            f"counts in such steps, give --white {(white_dn - 1) // step * step:.0f}."
        )
    elif step == 1 and (padding := _PADDED_WHITES.get(int(white_dn))) and top * padding <= white_dn:
        found = "has not been scaled up to 16 bits, unlike"
        advice = (
            f"Multiply it by {padding}, or divide the gain and the levels. If it is only dark, "
            f"give --white {MAX_WHITE_DN}."
        )
    else:
        return
    raise InputError(f"{frame.source}: {found} the white level of {white_dn:,.0f}. {advice}")


def check_black(frame: Frame, sensor: Sensor) -> None:
    """Refuse numbers that lie further under the black level than read noise can take them."""
    black, noise = float(np.min(sensor.black_dn)), float(np.max(sensor.read_noise_dn))
    some = on_host(frame.mosaic_dn)[..., ::7, :]
    # Sites at 0 may be dead, or padding. Both margins allow for a read noise that is understated.
    far_under = np.mean((some > 0) & (some < min(black / 2, black - 6 * noise)))
    if far_under > 0.01 or some.mean() < black - max(noise, black / 20, 1):
        raise InputError(
            f"{frame.source}: lies further under the black level of {black:g} DN than read noise "
            "can take it. Was the black level already subtracted? Give the camera's original "
            "file, or else --black 0."
        )


def _step(frame: Frame) -> int | None:
    """The least gap between the values. None if they are too few, or too seldom repeated."""
    sample = on_host(frame.mosaic_dn).ravel()
    sample = sample[:: 1 + len(sample) // 2**18]
    values = np.unique(sample[sample < sample.max()])  # a clipped value may lie off the steps
    return int(np.diff(values).min()) if 4 <= len(values) <= len(sample) / 4 else None
