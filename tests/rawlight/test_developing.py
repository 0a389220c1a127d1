import json
import struct
from dataclasses import replace

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import rawpy
import tifffile
import torch

import rawlight
from rawlight import Sensor, develop, to_electrons, unprocess
from rawlight.demosaicing import demosaic, interpolate
from rawlight.io.pictures import read_photo
from tests.rawlight.cameras import X_TRANS, tiled

DEEP = Sensor(gain_dn_per_e=0.01, read_noise_dn=0.3, black_dn=1000, white_dn=65535)
COLOURS = [(255, 255, 255), (118, 118, 118), (200, 40, 30), (40, 160, 70), (30, 60, 190)]


@pytest.fixture
def stripes():
    return np.array(COLOURS, dtype=np.uint8).repeat(24, axis=0)[None].repeat(48, axis=0)


def middles(rgb):
    return np.array(
        [np.asarray(rgb)[12:36, x + 6 : x + 18].mean(axis=(0, 1)) for x in range(0, 120, 24)]
    )


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("cfa", [("RG", "GB"), ("GB", "RG"), X_TRANS])
def test_developing_undoes_unprocessing_at_any_exposure(stripes, kind, cfa):
    for exposure in (1, 0.25):
        rgb = develop(
            unprocess(kind(stripes), DEEP, seed=0, exposure=exposure, cfa=cfa), 1 / exposure
        )
        assert type(rgb) is type(kind(stripes))
        np.testing.assert_allclose(middles(rgb), COLOURS, atol=0.5)


@pytest.mark.parametrize("cfa", [("GB", "RG"), X_TRANS])
def test_the_bands_of_an_array_join_without_a_seam(cfa):
    mosaic = np.random.default_rng(0).integers(4000, size=(535, 14))
    frame = rawlight.Frame(mosaic, cfa, [[1, 2], [3, 4]], 4095)
    whole = develop(replace(frame, mosaic_dn=torch.from_numpy(mosaic)))
    np.testing.assert_allclose(develop(frame), whole, atol=0.01)
    with pytest.raises(rawlight.InputError, match="less than the white"):
        develop(replace(frame, black_dn=5000))


def test_libraw_sees_the_same_colours_in_the_dng(stripes, tmp_path):
    rawlight.write(unprocess(stripes, DEEP, seed=0), tmp_path / "a.dng")
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        rgb = raw.postprocess(use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92))
    np.testing.assert_allclose(middles(rgb), COLOURS, atol=2)


def test_white_is_full_scale_and_the_noise_is_the_sensors():
    sensor = Sensor(0.4, 1.4, 256, 4095)
    frame = unprocess(np.full((600, 600, 3), 255), sensor, seed=0, exposure=0.001)
    green = to_electrons(frame.mosaic_dn, sensor)[::2, 1::2]
    full = 0.001 * (4095 - 256) / 0.4
    assert (green.mean(), green.var()) == pytest.approx((full, full + 3.5**2), rel=0.02)


def test_a_photo_of_twelve_bits_in_sixteen_is_not_taken_for_a_dark_one(cli, stripes, tmp_path):
    command = ("unprocess", tmp_path / "a.tif", tmp_path / "a.dng", "--sensor", "generic")
    tifffile.imwrite(tmp_path / "a.tif", stripes.astype("u2") * 16, photometric="rgb")
    assert "--pixel-levels 0,4095" in cli(*command).err
    tifffile.imwrite(tmp_path / "a.tif", stripes.astype("u2") * 257, photometric="rgb")
    assert cli(*command).code == 0


def test_interpolating_a_bayer_pattern_is_bilinear_up_to_its_edges():
    ramp = np.add.outer(np.arange(8.0), 10 * np.arange(10.0)).astype(np.float32)
    planes = interpolate(ramp, ("RG", "GB"), "RGB")
    assert (planes[1:-1, 1:-1] == ramp[1:-1, 1:-1, None]).all()
    assert planes[0, 0].tolist() == [0, 5.5, 11]
    flat = np.vectorize(dict(R=1.0, G=2.0, B=3.0).get)(tiled(X_TRANS, (13, 14)))
    assert (demosaic(flat, X_TRANS, "RGB") == [1, 2, 3]).all()


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_a_bayer_pattern_gets_the_kernels_that_malvar_prints(kind):
    """Each colour at a pixel is a weighted sum of the 5x5 pixels round it, in eighths."""

    def kernel(cfa, colour):
        impulses = np.pad(np.eye(25, dtype=np.float32).reshape(25, 5, 5), [(0, 0), (2, 2), (2, 2)])
        planes = demosaic(kind(impulses), cfa, "RGB")
        return (8 * planes[:, 4, 4, "RGB".index(colour)]).reshape(5, 5)[:3, :3].tolist()

    green_at_red = [[0, 0, -1], [0, 0, 2], [-1, 2, 4]]  # the top left quarter of each
    blue_at_red = [[0, 0, -1.5], [0, 2, 0], [-1.5, 0, 6]]
    red_in_its_row = [[0, 0, 0.5], [0, -1, 0], [-1, 4, 5]]
    assert kernel(("RG", "GB"), "G") == kernel(("BG", "GR"), "G") == green_at_red
    assert kernel(("RG", "GB"), "B") == kernel(("BG", "GR"), "R") == blue_at_red
    assert kernel(("GR", "BG"), "R") == kernel(("GB", "RG"), "B") == red_in_its_row
    assert kernel(("GB", "RG"), "R") == np.transpose(red_in_its_row).tolist()


def test_the_commands_turn_a_photo_upright_and_say_that_it_is_simulated(cli, stripes, tmp_path):
    exif = PIL.Image.Exif()
    exif[274] = 8
    PIL.Image.fromarray(np.rot90(stripes, -1)).save(tmp_path / "photo.png", exif=exif)
    command = ("unprocess", tmp_path / "photo.png", tmp_path / "a.dng", "--electrons", 2000)
    assert "never guessed" in cli(*command).err
    figures = json.loads(cli(*command, "--sensor", "generic", "--json").out)
    assert figures["electrons"] == pytest.approx(2000, rel=0.005)
    assert "simulated from sRGB" in cli("info", tmp_path / "a.dng").out
    cli("develop", tmp_path / "a.dng", tmp_path / "b.png", "--exposure", 1 / figures["exposure"])
    np.testing.assert_allclose(middles(PIL.Image.open(tmp_path / "b.png"))[1:], COLOURS[1:], atol=4)


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_photo_is_turned_once_as_a_viewer_turns_it(tmp_path, orientation, suffix):
    picture = PIL.Image.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3))
    picture.getexif()[274] = orientation
    picture.save(path := tmp_path / f"photo.{suffix}", exif=picture.getexif(), lossless=True)
    np.testing.assert_array_equal(read_photo(path), PIL.ImageOps.exif_transpose(picture))


def test_a_photo_with_a_mistyped_exif_tag_is_still_turned(tmp_path):
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    block = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    PIL.Image.new("RGB", (64, 48)).save(tmp_path / "odd.jpg", exif=block)
    assert read_photo(tmp_path / "odd.jpg").shape == (64, 48, 3)
