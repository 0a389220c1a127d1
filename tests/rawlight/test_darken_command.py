import errno
import json

import numpy as np
import pytest

import rawlight
from rawlight import io
from tests.builders import photo, write
from tests.rawlight.cameras import dng, expose, png

STATED = ("--gain", 2, "--read-noise", 7, "--black", 512, "--white", 16383)


@pytest.fixture
def mosaic():
    return expose(np.full((100, 120), 1000), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("options", "gain", "noise", "iso"),
    [
        ((), 2, 7, 100),
        (("--gain-mode", "adjusted"), 16, 24, 800),
        (("--gain-mode", "adjusted", "--max-gain", 2), 2, 7, 100),
        (("--gain-mode", "paper"), 200, 7, 10_000),
        (("--target-iso", 800), 16, 24, 800),
    ],
)
def test_the_result_knows_its_gain_and_can_be_darkened_again(
    cli, mosaic, tmp_path, options, gain, noise, iso
):
    rows = {100: (2, 7), 800: (16, 24)}
    table = {i: dict(gain_dn_per_e=g, read_noise_dn=n) for i, (g, n) in rows.items()}
    sensor = ("--sensor", write(tmp_path / "s.yaml", dict(by_iso=table)))
    source = dng(tmp_path / "a.dng", mosaic, iso=100)
    assert cli("darken", source, tmp_path / "b.dng", "--factor", 0.01, *sensor, *options).code == 0
    dark = rawlight.read(tmp_path / "b.dng")
    assert (dark.gain_dn_per_e, dark.read_noise_dn, dark.iso) == pytest.approx((gain, noise, iso))
    done = cli("darken", tmp_path / "b.dng", tmp_path / "c.npy", "--factor", 0.5, *sensor, "--json")
    assert json.loads(done.out)["electrons_after"] == pytest.approx(5, abs=0.2)


def test_saturated_and_cut_off_sites_are_counted(cli, mosaic, tmp_path):
    mosaic[:10] = 16383
    source = png(tmp_path / "a.png", mosaic)
    stated = (*STATED[:4], "--black", 0, *STATED[6:])
    done = cli("darken", source, tmp_path / "b.png", "--factor", 0.0001, *stated)
    assert "10.0% of the pixels were saturated" in done.err
    assert "cut off at 0 DN" in done.err


def test_a_folder_keeps_its_tree_and_goes_on_past_a_bad_file(cli, mosaic, tmp_path, monkeypatch):
    folder = tmp_path / "in"
    dng(folder / "day" / "a.DNG", mosaic)
    png(folder / "b.png", mosaic + 1)
    photo(folder / "day" / "a.JPG")
    write(folder / "broken.nef", "x")
    write(folder / ".DS_Store", "x")
    monkeypatch.setattr("rawlight.progress.SECONDS_BETWEEN_LINES", 0)
    command = ("darken", folder, folder / "dark", "--factor", 0.1, *STATED, "--json")
    done = cli(*command)
    written = sorted(
        str(p.relative_to(folder / "dark")) for p in (folder / "dark").rglob("[!.]*.*")
    )
    assert (done.code, written, len(json.loads(done.out)["failed"])) == (
        1,
        ["b.png", "day/a.dng"],
        1,
    )
    assert "skipped 1 other files (.JPG)" in done.err
    assert "Darkening 3/3" in done.err
    assert "its files are inputs" in cli(*command, "--overwrite").err


def test_a_frame_recorded_in_python_keeps_its_gain_against_a_sensor_file(mosaic, tmp_path):
    frame = rawlight.read(dng(tmp_path / "a.dng", mosaic, iso=100))
    target = rawlight.Sensor(16, 0, 512, 16383)
    rawlight.write(frame.recorded(mosaic, target), tmp_path / "b.dng")
    sensor = rawlight.Profile.read("generic").sensor_for(rawlight.read(tmp_path / "b.dng"))
    assert (sensor.gain_dn_per_e, sensor.read_noise_dn) == (16, 0)


def test_clipping_under_the_stated_white_counts_and_the_files_iso_wins(cli, mosaic, tmp_path):
    mosaic[:10] = 15_300
    source = dng(tmp_path / "a.dng", mosaic, iso=800)
    done = cli("darken", source, tmp_path / "b.dng", "--factor", 0.1, *STATED, "--iso", 100)
    assert "10.0% of the pixels were saturated" in done.err
    assert rawlight.read(tmp_path / "b.dng").iso == 800


def test_a_read_noise_that_cannot_be_estimated_is_refused(cli, mosaic, tmp_path):
    source = dng(tmp_path / "a.dng", mosaic[:30, :30], noise=(1e-4, -1e-9))
    done = cli("darken", source, tmp_path / "b.dng", "--factor", 0.1)
    assert (done.code, "Give --read-noise" in done.err) == (1, True)
    assert not (tmp_path / "b.dng").exists()


@pytest.mark.parametrize(
    ("options", "is_labelled"),
    [
        (STATED[:2], True),
        (STATED[:4], False),  # the levels are the file's, so nothing of generic's is left
        ((*STATED[:4], "--gain-mode", "adjusted"), True),  # but for its highest gain
    ],
)
def test_a_result_is_illustrative_while_it_uses_any_such_figure(
    cli, mosaic, tmp_path, options, is_labelled
):
    source = dng(tmp_path / "a.dng", mosaic, white=4095)
    done = cli("darken", source, tmp_path / "b.dng", "--factor", 0.1, "--sensor=generic", *options)
    history = " ".join(rawlight.read(tmp_path / "b.dng").history)
    assert ("illustrative" in done.err, "illustrative" in history) == (is_labelled, is_labelled)


@pytest.mark.parametrize("brightest_e", [0, 50, 2000])
def test_a_frame_whose_black_level_is_already_subtracted_is_refused(cli, tmp_path, brightest_e):
    frame = expose(np.tile(np.linspace(0, brightest_e, 120), (100, 1)), np.random.default_rng(0))
    command = ("darken", tmp_path / "a.png", tmp_path / "b.png", "--factor", 0.1, *STATED)
    png(tmp_path / "a.png", frame.clip(min=512) - 512)
    assert "already subtracted" in cli(*command).err
    png(tmp_path / "a.png", frame)
    assert cli(*command).code == 0


@pytest.mark.parametrize("command", [("darken", "--factor", 0.1, *STATED[:4]), ("develop",)])
@pytest.mark.parametrize(
    ("stored", "white", "cause"),
    [
        (lambda dn: dn, 4095, None),
        (lambda dn: dn * 16, 4095, "lie 16 apart"),  # and still under the white level
        (lambda dn: dn * 4, 4096, "lie 4 apart"),
        (lambda dn: (dn * (65535 / 4095)).round(), 4095, "lie 16 apart"),
        (lambda dn: dn * 16, 65520, None),
        (lambda dn: dn * 16, 65535, None),
        (lambda dn: dn * 4, 16380, None),
        (lambda dn: dn, 65520, "has not been scaled up"),
        (lambda dn: dn.view(np.uint8), 4095, "8 bits"),
        (lambda dn: dn.astype(np.uint8), 255, None),
    ],
)
def test_numbers_in_another_unit_than_the_white_level_are_refused(
    cli, tmp_path, command, stored, white, cause
):
    dim = np.random.default_rng(0).normal(140, 7, (64, 80)).astype(np.uint16)
    np.save(tmp_path / "a.npy", stored(dim))
    name, *options = command
    levels = ("--black", 100, "--white", white)
    done = cli(name, tmp_path / "a.npy", tmp_path / "b.png", *options, *levels)
    assert cause in done.err if cause else done.code == 0
    assert (tmp_path / "b.png").exists() == (cause is None)


def test_an_earlier_releases_estimate_of_the_read_noise_is_still_a_doubt(mosaic, tmp_path):
    said = "the read noise, 2.3 DN, is a rough estimate from this frame"
    rawlight.write(rawlight.Frame(mosaic, history=(said,)), tmp_path / "a.png")
    assert rawlight.read(tmp_path / "a.png").doubts == [rawlight.frame.Doubt.READ_NOISE]


def test_an_array_keeps_its_new_gain_and_still_loads_in_numpy(cli, mosaic, tmp_path):
    source, dark = dng(tmp_path / "a.dng", mosaic), tmp_path / "b.npy"
    cli("darken", source, dark, "--factor", 0.1, "--gain-mode", "paper", *STATED)
    assert rawlight.read(dark).gain_dn_per_e == 20
    for mode in (None, "r"):
        assert np.array_equal(np.load(dark, mode), rawlight.read(dark).mosaic_dn)


def test_a_full_disk_names_the_file_and_stops_a_folder(cli, mosaic, tmp_path, monkeypatch):
    def fail(frame, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setitem(io.WRITERS, ".png", fail)
    for name in "ab":
        png(tmp_path / "in" / f"{name}.png", mosaic)
    done = cli("darken", tmp_path / "in", tmp_path / "out", "--factor", 0.1, *STATED)
    assert f"{tmp_path / 'out' / 'a.png'}: cannot be written (the disk is full)" in done.err
    assert (done.code, "b.png" in done.err, list((tmp_path / "out").iterdir())) == (1, False, [])


@pytest.mark.parametrize(
    ("command", "suffixes"),
    [
        (("darken", "a.dng", "--factor", 0.1), ("dng", "png", "tif", "npy")),
        (("develop", "a.dng"), ("png", "JPG")),
        (("unprocess", "a.jpg", "--sensor", "generic"), ("dng",)),
        (("calibrate", "a.dng", "--method", "profile", "--out"), ("yaml",)),
        (("calibrate", "a.dng", "--method", "profile", "--plot"), ("png", "pdf", "svg")),
    ],
)
def test_a_command_replaces_only_what_rawlight_wrote(
    cli, mosaic, tmp_path, monkeypatch, command, suffixes
):
    monkeypatch.chdir(tmp_path)
    original = dng(tmp_path / "a.dng", mosaic, noise=(1e-4, 4e-8)).read_bytes()
    photo(tmp_path / "a.jpg")
    for suffix in suffixes:
        assert cli(*command, f"ours.{suffix}").code == 0
        assert "--overwrite" in cli(*command, f"ours.{suffix}").err
        assert cli(*command, f"ours.{suffix}", "--overwrite").code == 0
        theirs = write(tmp_path / f"theirs.{suffix}", original)
        assert "did not write this" in cli(*command, theirs, "--overwrite").err
        assert theirs.read_bytes() == original


@pytest.mark.parametrize(
    ("source", "dest", "options", "message"),
    [
        ("a.png", "a.png", ("--factor", 0.5, *STATED, "--overwrite"), "never overwritten"),
        ("a.png", "link.png", ("--factor", 0.5, *STATED, "--overwrite"), "never overwritten"),
        (".", ".", ("--factor", 0.5, *STATED, "--overwrite"), "other than the input's"),
        (".", "out", ("--factor", 0.5, *STATED, "--format", "npy"), "would both become"),
        ("a.png", "a.dng", ("--factor", 0.5, *STATED), "never replaced"),
        ("a.png", "b.jpg", ("--factor", 0.5, *STATED), "rawlight develop"),
        ("a.png", "b.png", ("--factor", 2, *STATED), "only be taken away"),
        ("a.png", "b.png", ("--electrons", 5000, *STATED), "has a mean of"),
        ("a.png", "b.png", STATED, "Give one of --factor"),
        ("a.png", "b.png", ("--factor", 0.5, *STATED[2:]), "rawlight calibrate"),
        ("a.png", "b.png", ("--factor", 0.5, *STATED[:6]), "Give --white"),
        ("a.png", "b.png", ("--factor", 0.5, *STATED[:6], "--white", 1023), "far past the white"),
        ("a.dng", "b.png", ("--factor", 0.5, *STATED, "--cfa", "BGGR"), "its pattern is RGGB"),
        ("a.dng", "b.png", ("--factor", 0.5, *STATED, "--cfa", "mono"), "its pattern is RGGB"),
        ("none.dng", "b.png", ("--factor", 0.5, *STATED), "no such file"),
    ],
)
def test_a_refusal_is_one_message_and_changes_nothing(
    cli, mosaic, tmp_path, source, dest, options, message
):
    (tmp_path / "link.png").symlink_to(png(tmp_path / "a.png", mosaic))
    dng(tmp_path / "a.dng", mosaic)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli("darken", tmp_path / source, tmp_path / dest, *options)
    assert (done.code, done.out, done.err.count("\n")) == (1, "", 1)
    assert message in done.err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_first_releases_frame_and_sensor_file_open(cli, reference, tmp_path):
    stored = reference / "stored" / "7150e9a"
    sensor = rawlight.Profile.read(stored / "sensor.yaml").sensor_for(rawlight.Frame(None))
    assert sensor == rawlight.Sensor(0.280471, 3.0736, 14.715, 4095)
    done = cli("darken", stored / "dark.dng", tmp_path / "a.dng", "--factor", 0.5, "--json")
    figures = json.loads(done.out)
    assert figures["electrons_before"] == pytest.approx(21.568, abs=0.001)
    assert (figures["gain_dn_per_e"], "illustrative" in figures["history"][1]) == (0.4, True)
