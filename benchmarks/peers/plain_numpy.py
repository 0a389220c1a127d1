"""The darkening formula as one would first write it: whole arrays, and NumPy's own samplers.

python -m benchmarks.peers.plain_numpy IN.dng OUT.tif FACTOR GAIN READ_NOISE_DN
"""

import sys
import time
from typing import Any

import numpy as np
import rawpy
import tifffile


def darken(dn: Any, r: float, gain: float, noise_dn: float, black: float, white: float) -> Any:
    rng, noise_e = np.random.default_rng(0), noise_dn / gain
    x = (dn - black) / gain
    n = np.maximum(np.round(x), 0)
    d = x - n
    v = np.maximum(noise_e**2 - 1 / (12 * gain**2) - r**2 * noise_e**2 + r * (1 - r) * d, 0)
    e = rng.binomial(n.astype(np.int64), r) + r * d + rng.normal(0, np.sqrt(v))
    return np.clip(np.round(gain * e + black), 0, white).astype(np.uint16)


if __name__ == "__main__":
    source, dest, factor, gain, noise = sys.argv[1:]
    with rawpy.imread(source) as raw:
        mosaic = raw.raw_image_visible.copy()
        levels = (float(raw.black_level_per_channel[0]), float(raw.white_level))
    started = time.perf_counter()
    dark = darken(mosaic, float(factor), float(gain), float(noise), *levels)
    print(time.perf_counter() - started)
    tifffile.imwrite(dest, dark)
