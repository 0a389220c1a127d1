"""Against light that was drawn dark in the first place. Tolerances are five standard errors."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.stats import skew

import rawlight
from rawlight import InputError, Sensor, darken, mean_electrons, saturated_share, to_electrons
from tests.builders import python
from tests.rawlight.cameras import SENSOR, expose

SHAPE = (500, 600)
SITES = np.prod(SHAPE)
either_kind = pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])


def source(electrons, sensor=SENSOR):
    return expose(np.full(SHAPE, electrons), np.random.default_rng(0), sensor).astype(np.int32)


def assert_like_light(mosaic, electrons, sensor=SENSOR):
    found = np.asarray(to_electrons(mosaic, sensor), dtype=np.float64)
    variance = electrons + sensor.read_noise_e**2
    assert found.mean() == pytest.approx(electrons, abs=5 * (variance / SITES) ** 0.5)
    assert found.var() == pytest.approx(variance, rel=5 * (2.5 / SITES) ** 0.5)


@either_kind
@pytest.mark.parametrize("factor", [0.001, 0.03, 0.5])
@pytest.mark.parametrize("electrons", [0, 3, 100, 10_000])
def test_mean_and_variance_are_those_of_weaker_light(kind, electrons, factor):
    assert_like_light(darken(kind(source(electrons)), SENSOR, factor, seed=1), factor * electrons)


def test_rounding_is_not_counted_twice_at_a_low_gain():
    coarse = Sensor(0.25, 0.7, 64, 4095)
    assert_like_light(darken(source(4000, coarse), coarse, 0.0005, seed=1), 2, coarse)


@either_kind
def test_from_a_bright_source_the_skew_is_poissons(kind):
    quiet = replace(SENSOR, read_noise_dn=2)
    dark = np.asarray(darken(kind(source(10_000, quiet)), quiet, 0.00025, seed=1))
    assert skew(dark.ravel()) == pytest.approx(2.5 / 3.5**1.5, abs=5 * (8 / SITES) ** 0.5)


@either_kind
def test_a_factor_of_1_changes_nothing(kind):
    mosaic = source(3)
    mosaic[0, 0] = 9000
    assert (
        np.asarray(darken(kind(mosaic), replace(SENSOR, white_dn=4095), 1, seed=1)) == mosaic
    ).all()


def test_twice_is_like_once_by_the_product_even_with_one_seed():
    half = darken(source(400), SENSOR, 0.5, seed=1)
    assert_like_light(darken(half, SENSOR, 0.1, seed=1), 20)


@either_kind
def test_a_seed_decides_the_noise_whatever_the_threads(kind, monkeypatch):
    def noise(threads, seed=1, electrons=100, factor=0.001):
        monkeypatch.setattr("os.cpu_count", lambda: threads)
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        dark = darken(kind(source(electrons)), SENSOR, factor, seed=seed)
        torch.set_num_threads(before)
        return np.asarray(dark).ravel()

    assert (noise(1) == noise(4)).all()
    for other in (noise(1, seed=2), noise(1, electrons=101), noise(1, factor=0.0011)):
        assert abs(np.corrcoef(noise(1), other)[0, 1]) < 0.01


def test_a_batch_of_tensors_stays_one_and_arrays_load_no_torch():
    batch = torch.from_numpy(np.stack([source(100)] * 2)).float()
    dark = darken(batch, SENSOR, 0.1, seed=1)
    assert (dark.shape, dark.dtype, torch.equal(*dark)) == (batch.shape, torch.float32, False)
    assert to_electrons(batch.to("meta"), replace(SENSOR, black_dn=[[1, 2]])).is_meta
    code = "import rawlight.cli, sys; print({'torch', 'widerperson', 'mmengine'} & {*sys.modules})"
    assert python("-c", code).stdout == "set()\n"


def test_each_site_keeps_its_own_levels_across_blocks():
    tile = np.arange(36).reshape(6, 6) * 10 + 100
    sensor = Sensor(1, 0, tile, 4095)
    mosaic = np.tile(tile, (90, 101)).astype(np.uint16)
    assert (darken(mosaic, sensor, 0.5, seed=1) == mosaic).all()
    assert mean_electrons(mosaic + 7, sensor, [[5, 3, 600, 533]]).tolist() == [7]


class TestGain:
    TARGET = Sensor(gain_dn_per_e=8, read_noise_dn=16, black_dn=1024, white_dn=65535)

    def test_the_four_variants(self):
        def moments(variant):
            dark = darken(source(1000), SENSOR, 0.01, seed=1, target=self.TARGET, variant=variant)
            return dark.mean(), dark.var()

        scaled_e2 = 0.01**2 * (1000 + 3.5**2)
        assert [*map(moments, rawlight.VARIANTS)] == [
            pytest.approx((512 + 20, 4 * scaled_e2 + 1 / 12), rel=0.02),
            pytest.approx((512 + 80, 64 * scaled_e2 + 1 / 12), rel=0.02),
            pytest.approx((512 + 80, 64 * 10 + 7**2), rel=0.02),
            pytest.approx((1024 + 80, 64 * 10 + 16**2), rel=0.02),
        ]

    def test_an_adjusted_gain_stops_at_the_highest_and_keeps_the_noise_in_electrons(self):
        sensor = replace(SENSOR, max_gain_dn_per_e=32)
        gains = [sensor.adjusted_for(factor).gain_dn_per_e for factor in (1, 0.25, 0.001)]
        assert (gains, sensor.adjusted_for(0.001).read_noise_e) == ([2, 8, 32], 3.5)
        with pytest.raises(InputError, match="--max-gain"):
            SENSOR.adjusted_for(0.5)

    def test_a_table_gives_the_noise_and_the_paper_holds_it_in_dn(self):
        sensor = replace(SENSOR, max_gain_dn_per_e=32, read_noise_by_gain=((2, 7), (32, 48)))
        assert sensor.adjusted_for(0.25).read_noise_e == pytest.approx(2.5)
        paper = sensor.adjusted_as_in_paper(0.001)
        assert (paper.gain_dn_per_e, paper.read_noise_dn) == (2000, 7)

    def test_a_target_quieter_than_what_the_source_leaves_is_pointed_out(self, caplog):
        darken(source(9)[:9], SENSOR, 0.9, seed=1, target=self.TARGET)
        assert "too noisy" in caplog.text


@either_kind
def test_boxes_take_the_sites_whose_centres_they_hold(kind):
    sensor, mosaic = Sensor(2, 1, 10, 30), kind(np.array([[8, 12, 30], [10, 14, 30]]))
    boxes = [[0, 0, 1, 2], [0.6, -9, 99, 0.6], [5, 5, 9, 9]]
    assert mean_electrons(mosaic, sensor, boxes) == pytest.approx([-0.5, 5.5, np.nan], nan_ok=True)
    assert saturated_share(mosaic, sensor, boxes[:2]).tolist() == [0, 0.5]
    assert mean_electrons(mosaic, sensor, []).shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: darken(source(1), SENSOR, 100, seed=1), "For 100 times less light, give 0.01"),
        (lambda: darken(source(1), SENSOR, np.nan, seed=1), "above 0"),
        (lambda: darken(np.full((2, 2), np.nan), SENSOR, 0.5, seed=1), "NaN"),
        (lambda: Sensor(0, 1, 0, 9), "gain is 0"),
        (lambda: Sensor(1, 1, 9, 9), "less than the white level"),
        (lambda: Sensor(1, 1, [1, 2, 3, 4], 9), "a tile"),
        (lambda: mean_electrons(source(1), SENSOR, [[9, 9, 4, 4]]), "looks like xywh"),
    ],
)
def test_a_wrong_argument_names_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_real_long_exposures_darken_to_the_variance_of_real_short_ones(emva):
    sensor = Sensor(0.280769, 3.0734, 14.72, 4095)
    files = sorted(emva.glob("b_0[0-2]*"))
    frames = [rawlight.read(file).mosaic_dn for file in files]
    pairs = list(zip(frames[::2], frames[1::2], strict=True))
    assert len(pairs) == 7

    def variance(first, second):
        return np.var(first.astype(float) - second) / 2

    for short, long in combinations(pairs, 2):
        factor = (np.mean(short) - 14.72) / (np.mean(long) - 14.72)
        for variant, is_right in (("noise-aware", True), ("plain", False)):
            dark = [darken(frame, sensor, factor, seed=0, variant=variant) for frame in long]
            assert (abs(variance(*dark) / variance(*short) - 1) < 0.05) == is_right
