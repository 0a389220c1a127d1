"""Darkened long exposures against real short ones: the ratio of their temporal variances.

Usage: python benchmarks/real_exposures.py SENSOR.yaml FRAME FRAME ...
The frames are pairs of one scene, from the shortest exposure to the longest, and unsaturated.
"""

import sys
from collections.abc import Callable
from itertools import combinations

import numpy as np

import rawlight
from rawlight.arrays import Array


def temporal_variance(first: Array, second: Array) -> float:
    return float(np.var(first.astype(float) - second)) / 2


def main(sensor_file: str, *files: str) -> None:
    frames = [rawlight.read(file) for file in files]
    sensor, rng = rawlight.Profile.read(sensor_file).sensor_for(frames[0]), np.random.default_rng(0)
    pairs = [(a.mosaic_dn, b.mosaic_dn) for a, b in zip(frames[::2], frames[1::2], strict=True)]

    def with_fresh_noise(mosaic: Array, factor: float) -> Array:
        light = rng.poisson(factor * rawlight.to_electrons(mosaic, sensor).clip(0))
        return rawlight.to_dn(light + rng.normal(0, sensor.read_noise_e, light.shape), sensor)

    methods: dict[str, Callable[[Array, float], Array]] = {
        "rawlight": lambda m, factor: rawlight.darken(m, sensor, factor, seed=0),
        "plain scaling": lambda m, factor: rawlight.darken(
            m, sensor, factor, seed=0, variant="plain"
        ),
        "scaling and fresh noise": with_fresh_noise,
    }
    print("from (e)", "to (e)", *methods, sep=" | ")
    for short, long in combinations(pairs, 2):
        after, before = (rawlight.to_electrons(np.stack(p), sensor).mean() for p in (short, long))
        ratios = [
            temporal_variance(*(method(m, float(after / before)) for m in long))
            / temporal_variance(*short)
            for method in methods.values()
        ]
        print(f"{before:,.0f}", f"{after:,.0f}", *(f"{ratio:.3f}" for ratio in ratios), sep=" | ")


if __name__ == "__main__":
    if len(sys.argv) < 6:
        sys.exit(__doc__)
    main(*sys.argv[1:])
