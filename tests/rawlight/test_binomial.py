import numpy as np
import pytest
from scipy import stats

import rawlight
from rawlight import binomial
from rawlight.binomial import TabledBinomial
from tests.rawlight.cameras import SENSOR


@pytest.mark.parametrize("chance", [1e-6, 0.01, 0.5, 0.999])
@pytest.mark.parametrize("count", [0, 1, 7, 511, 512 * 40, 512 * 511])
def test_a_table_is_the_inverse_of_the_distribution(count, chance):
    uniform = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32)
    uniform[:2] = 5, 2**32 - 6  # the far tails
    table = binomial._Table(np.array([3, count, 900]), chance)
    drawn = table.draw(np.ones(len(uniform), dtype=np.uint32), uniform)
    law = stats.binom(count, chance)
    assert (law.cdf(drawn - 1.0) <= (uniform + 1.0) / 2**32).all()
    assert (law.cdf(drawn) >= (uniform - 1.0) / 2**32).all()


@pytest.mark.parametrize(
    ("count", "chance"), [(1023, 0.004), (60_001, 0.01), (700, 0.9), (3e5, 0.1)]
)
def test_the_two_parts_add_up_to_the_binomial(count, chance):
    counts = np.full((400, 500), int(count))
    drawn = TabledBinomial()(np.random.default_rng(0), counts, chance).ravel()
    values, times = np.unique(drawn, return_counts=True)
    gaps = times.cumsum() / len(drawn) - stats.binom(int(count), chance).cdf(values)
    assert np.abs(gaps).max() < 1.63 / len(drawn) ** 0.5  # Kolmogorov's bound at 1%


def test_a_large_frame_is_darkened_like_a_small_one_on_any_number_of_threads(monkeypatch):
    light = np.tile(np.array([600, 2000, 30_000, 65_535], dtype=np.uint16), (2048, 256))
    assert light.size >= binomial.WORTH_IT_FROM
    large, small = (rawlight.darken(each, SENSOR, 0.01, seed=0) for each in (light, light[:1000]))
    for moment, tolerance in ((np.mean, 1e-3), (np.var, 0.015)):
        by_level = (moment(each.reshape(-1, 4), axis=0) for each in (large, small))
        assert next(by_level) == pytest.approx(next(by_level), rel=tolerance)
    monkeypatch.setattr(rawlight.arrays, "_MAX_THREADS", 1)
    assert np.array_equal(rawlight.darken(light, SENSOR, 0.01, seed=0), large)
