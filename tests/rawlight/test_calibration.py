import json
from dataclasses import replace

import numpy as np
import pytest

from rawlight import Frame, InputError, Profile, Sensor
from rawlight.calibration import from_images, from_pairs
from tests.builders import write
from tests.rawlight.cameras import dng, expose, tiled

CAMERA = Sensor(gain_dn_per_e=0.5, read_noise_dn=3, black_dn=512, white_dn=16383)
SHAPE = (200, 240)


def pairs(*levels, sensor=CAMERA, full_well=np.inf):
    """Of an uneven scene, on a sensor whose sites differ in sensitivity."""
    rng = np.random.default_rng(len(levels))
    pattern = rng.normal(1, 0.02, SHAPE) * np.linspace(0.8, 1.2, SHAPE[1])
    top = sensor.black_dn + full_well * sensor.gain_dn_per_e * rng.normal(1, 0.01, SHAPE)
    mosaics = (expose(level * pattern, rng, sensor) for level in levels for _ in "ab")
    return [Frame(np.minimum(mosaic, top).astype(np.uint16)) for mosaic in mosaics]


def test_a_real_ccd_with_its_saturated_pair(cli, emva, expected, tmp_path):
    darks = [part for file in sorted(emva.glob("d_000*")) for part in ("--dark", file)]
    outputs = ("--out", tmp_path / "ccd.yaml", "--plot", tmp_path / "ccd.pdf", "--json")
    found = json.loads(cli("calibrate", *sorted(emva.glob("b_*")), *darks, *outputs).out)
    published = expected["emva1288"]
    assert found["gain_dn_per_e"] == pytest.approx(published["gain_dn_per_e"], rel=0.01)
    assert found["read_noise_dn"] == pytest.approx(published["read_noise_dn"], rel=0.02)
    assert (round(found["black_dn"], 2), found["white_dn"], found["points_used"]) == (
        14.72,
        4095,
        7,
    )
    assert (tmp_path / "ccd.pdf").read_bytes().startswith(b"%PDF")
    source, sensor = emva / "b_020_snap_001.png", ("--sensor", tmp_path / "ccd.yaml")
    done = cli("darken", source, tmp_path / "a.png", "--electrons", 50, *sensor, "--json")
    assert json.loads(done.out)["electrons_after"] == pytest.approx(50, abs=0.1)


@pytest.mark.parametrize("full_well", [np.inf, 20_000])
def test_neither_the_pattern_nor_saturation_bends_the_fit(full_well):
    lit = pairs(300, 3000, 10_000, 19_000, 29_000, 60_000, full_well=full_well)
    curve = from_pairs(lit, pairs(0)).by_iso[None]
    assert (curve.gain_dn_per_e, curve.read_noise_dn) == pytest.approx((0.5, 3), rel=0.015)


@pytest.mark.parametrize("black_dn", [0, 3])
def test_dark_frames_that_are_cut_off_at_0_still_give_the_read_noise(black_dn):
    camera = replace(CAMERA, black_dn=black_dn)
    found = from_pairs(pairs(300, 3000, sensor=camera), pairs(0, sensor=camera))
    curve = found.by_iso[None]
    assert (curve.gain_dn_per_e, curve.read_noise_dn) == pytest.approx((0.5, 3), rel=0.02)
    assert (*curve.black_dn.values(), found.quality) == (pytest.approx(black_dn, abs=0.1), "rough")
    with pytest.raises(InputError, match="nearly all 0"):
        from_pairs(pairs(300, sensor=camera), [Frame(np.zeros(SHAPE, np.uint16))] * 2)


def test_a_sensor_file_of_another_bit_depth_is_refused(cli, tmp_path):
    source = dng(tmp_path / "a.dng", np.full(SHAPE, 900, np.uint16))
    sensor = write(tmp_path / "s.yaml", dict(gain_dn_per_e=1, read_noise_dn=2, white_dn=4095))
    darken = ("darken", source, tmp_path / "b.dng", "--factor", 0.1, "--sensor")
    assert "another camera or bit depth" in cli(*darken, sensor).err
    assert cli(*darken, "generic").code == 0


def test_neither_flicker_nor_a_lamp_in_the_picture_does():
    rng, scene = np.random.default_rng(0), np.linspace(500, 15_000, SHAPE[1]) * np.ones(SHAPE)
    scene[:5] = 99_000
    clipping_early = replace(CAMERA, white_dn=15_300)
    lit = [
        Frame(expose(scene * flicker, rng, clipping_early), white_dn=16383) for flicker in (1, 1.02)
    ]
    curve = from_pairs(lit, pairs(0)).by_iso[None]
    assert (curve.gain_dn_per_e, curve.white_dn) == (pytest.approx(0.5, rel=0.025), 15_300)


def test_two_cameras_are_not_pooled():
    frames = [replace(pairs(9)[0], black_dn=512, white_dn=16383, camera=name) for name in "ab"]
    with pytest.raises(InputError, match="two cameras"):
        from_images(frames)


def test_pairs_at_a_few_dn_of_noise_are_not_taken_for_saturated():
    quiet = replace(CAMERA, gain_dn_per_e=0.05, read_noise_dn=0.6)
    rng = np.random.default_rng(0)
    frames = [Frame(expose(np.full((20, 20), e), rng, quiet)) for e in (0, 0, 400, 400)]
    assert from_pairs(frames[2:], frames[:2]).by_iso[None].white_dn is None


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ((0, 2, 1, 3), "are no pair"),
        ((0, 1, 2), "has no partner"),
        ((0, 0), "the same frame"),
        ((4, 5), "under 70%"),
    ],
)
def test_wrong_pairs_name_the_cause(order, message):
    frames = pairs(300, 3000, 99_000)
    with pytest.raises(InputError, match=message):
        from_pairs([frames[at] for at in order], pairs(0))


def test_raw_pairs_give_a_table_by_iso_with_a_black_level_for_each_colour(cli, tmp_path):
    for iso, gain in ((100, 0.5), (400, 2)):
        for at, frame in enumerate(pairs(0, 500, 3000, sensor=replace(CAMERA, gain_dn_per_e=gain))):
            mosaic = frame.mosaic_dn + tiled([[8, 0], [0, 0]], SHAPE).astype(np.uint16)
            dng(
                tmp_path / "frames" / ("dark" if at < 2 else "") / f"{iso}_{at}.dng",
                mosaic,
                iso=iso,
            )
    done = cli(
        "calibrate",
        tmp_path / "frames",
        "--dark",
        tmp_path / "frames/dark",
        "--out",
        tmp_path / "s.yaml",
    )
    assert done.code == 0, done.err
    sensor = Profile.read(tmp_path / "s.yaml").sensor_for(Frame(None, ("GR", "BG"), iso=200))
    assert (sensor.gain_dn_per_e, sensor.max_gain_dn_per_e) == pytest.approx((1, 2), rel=0.02)
    np.testing.assert_allclose(sensor.black_dn, [[512, 520], [512, 512]], atol=0.1)


class TestSingleImages:
    def scene(self, seed, sensor=CAMERA):
        """A ramp, half of which has a fine texture that is far stronger than the noise."""
        rng = np.random.default_rng(seed)
        light = np.geomspace(3, 6000, 960)[:, None] * np.ones(960)
        light[:, :480] *= rng.uniform(0.7, 1.3, (960, 480))
        return expose(light, rng, sensor)

    def test_the_estimate_is_pooled_by_iso_and_marked_rough(self, cli, tmp_path):
        for seed, (iso, gain) in enumerate([(100, 0.5), (100, 0.5), (400, 2)]):
            dng(
                tmp_path / f"{seed}.dng",
                self.scene(seed, replace(CAMERA, gain_dn_per_e=gain)),
                iso=iso,
            )
        done = cli(
            "calibrate", tmp_path, "--method", "image", "--out", tmp_path / "s.yaml", "--json"
        )
        rows = json.loads(done.out)["by_iso"]
        assert [row["gain_dn_per_e"] for row in rows] == pytest.approx([0.5, 2], rel=0.04)
        assert [row["read_noise_dn"] for row in rows] == pytest.approx([3, 3], rel=0.1)
        dark = cli(
            "darken",
            tmp_path / "0.dng",
            tmp_path / "d.dng",
            "--factor",
            0.1,
            "--sensor",
            tmp_path / "s.yaml",
        )
        assert "figures are rough" in dark.err
        assert "figures are rough" in cli("info", tmp_path / "d.dng").out

    def test_a_gain_alone_gets_a_rough_read_noise(self, cli, tmp_path):
        source = dng(tmp_path / "a.dng", self.scene(0))
        done = cli("darken", source, tmp_path / "b.dng", "--factor", 0.1, "--gain", 0.5, "--json")
        assert json.loads(done.out)["read_noise_dn"] == pytest.approx(3, rel=0.05)
        assert "rough estimate" in done.err

    def test_a_frame_less_its_black_level_is_refused(self):
        frame = Frame(self.scene(0).clip(min=512) - 512, black_dn=512, white_dn=16383)
        with pytest.raises(InputError, match="already subtracted"):
            from_images([frame])

    def test_one_brightness_is_not_enough(self):
        frame = replace(pairs(300)[0], black_dn=512, white_dn=16383)
        with pytest.raises(InputError, match="too few smooth areas"):
            from_images([frame])


def test_noise_profiles_become_a_table(cli, tmp_path):
    dng(tmp_path / "a.dng", pairs(9)[0].mosaic_dn, white=10_512, noise=(1e-4, 4e-8), iso=100)
    found = json.loads(cli("calibrate", tmp_path, "--method", "profile", "--json").out)
    assert [found[key] for key in ("iso", "gain_dn_per_e", "read_noise_dn")] == pytest.approx(
        [100, 1, 2]
    )


class TestSensorFiles:
    TABLE = "\ufeffblack_dn: 64\r\nwhite_dn: '4095'\r\nby_iso:\r\n"
    TABLE += "  '100': {gain_dn_per_e: 1e-1, read_noise_dn: 1}"

    def test_a_gain_is_never_used_at_another_iso(self, tmp_path):
        profile = Profile.read(write(tmp_path / "s.yaml", self.TABLE))
        assert profile.sensor_for(Frame(None, iso=100)).gain_dn_per_e == 0.1
        for iso, message in ((3200, "Calibrate at that ISO"), (None, "Give --iso")):
            with pytest.raises(InputError, match=message):
                profile.sensor_for(Frame(None, iso=iso))

    def test_numbers_are_decimal_and_rows_may_share_settings(self, tmp_path):
        text = "black_dn: 0512\nwhite_dn: 0x3fff\nby_iso:\n"
        text += "  0100: &low {gain_dn_per_e: 1, read_noise_dn: 010}\n"
        text += "  0200: {<<: *low, gain_dn_per_e: 2}"
        sensor = Profile.read(write(tmp_path / "s.yaml", text)).sensor_for(Frame(None, iso=200))
        assert replace(sensor, read_noise_by_gain=()) == Sensor(2, 10, 512, 16383, 2)

    def test_who_wins(self):
        generic, frame = Profile.read("generic"), Frame(None, None, 100, 4000, 9, 9)
        assert generic.sensor_for(frame) == Sensor(0.4, 1.4, 100, 4000, 25.6)
        assert generic.sensor_for(replace(frame, is_ours=True)).gain_dn_per_e == 9
        assert generic.sensor_for(frame, black_dn=7, gain_dn_per_e=None).black_dn == 7

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("gain: 1", "Is it gain_dn_per_e"),
            ("gain_dn_per_e: 0,25", "expected a number above 0, found '0,25'"),
            ("black_dn: {red: 1}", "has no setting 'red'"),
            ("by_iso: {100: 3}", "ISO 100: expected lines"),
            ("format_version: 2", "Upgrade"),
            ("by_iso:\n  100: {black_dn: 1}\n  100: {black_dn: 2}", "line 3: 100 is there twice"),
            ("by_iso: {100: {black_dn: 1}, 1e2: {black_dn: 2}}", "ISO 100 is there twice"),
            ("black_dn: {G: 1, G: 2}", "G is there twice"),
            ("black_dn: 8:32", "expected a number, found '8:32'"),
            ("a: [", "not valid YAML"),
            ("!!python/object/apply:os.getcwd []", "not valid YAML"),
            ("", "expected lines"),
        ],
    )
    def test_a_bad_one_names_the_cause(self, tmp_path, text, message):
        with pytest.raises(InputError, match=message):
            Profile.read(write(tmp_path / "s.yaml", text))
