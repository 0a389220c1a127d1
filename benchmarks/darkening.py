"""Darkening a generated frame of 24 megapixels. As a module, it times the call on one."""

import sys
import time

import numpy as np

import rawlight
from benchmarks.measuring import Row, Settings, in_turns, middle

FACTOR, GAIN, NOISE_DN, BLACK_DN, WHITE_DN = 0.01, 0.5, 2, 512, 16383


def darkening(settings: Settings) -> list[Row]:
    """Every level is as common as any other, which is the worst case for tables."""
    source, shape = settings.scratch / "frame.dng", (40, 60) if settings.tiny else (4000, 6000)
    light = np.random.default_rng(0).integers(BLACK_DN, 12_000, shape, dtype=np.uint16)
    rawlight.write(rawlight.Frame(light, ("RG", "GB"), BLACK_DN, WHITE_DN), source, overwrite=True)
    command = ["-m", "rawlight", "darken", source, settings.scratch / "ours.dng", "--overwrite"]
    command += ["--factor", FACTOR, "--gain", GAIN, "--read-noise", NOISE_DN]
    plain = ["-m", "benchmarks.peers.plain_numpy", source, settings.scratch / "theirs.tif"]
    call, whole, theirs = in_turns(
        [["-m", __name__, source], command, [*plain, FACTOR, GAIN, NOISE_DN]], settings.repeats
    )
    calls = [middle(runs, lambda cost: cost.reported) for runs in (call, theirs)]
    peaks = [middle(runs, lambda cost: cost.megabytes) for runs in (whole, theirs)]
    return [
        Row("Darkening 24 MP: the call", "plain NumPy", "s", 5, calls[0], calls[1]),
        Row("Darkening 24 MP: the command", "plain NumPy", "s", 2, middle(whole), middle(theirs)),
        Row("Darkening 24 MP: its memory", "plain NumPy", "MB", 1, peaks[0], peaks[1]),
    ]


if __name__ == "__main__":
    frame, sensor = rawlight.read(sys.argv[1]), rawlight.Sensor(GAIN, NOISE_DN, BLACK_DN, WHITE_DN)
    started = time.perf_counter()
    rawlight.darken(frame.mosaic_dn, sensor, FACTOR, seed=0)
    print(time.perf_counter() - started)
