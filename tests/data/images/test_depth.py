"""Pictures of more than 8 bits a channel."""

import re

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile

from tests.builders import photo, write
from widerperson import InputError, read_annotations
from widerperson.data.images import (
    check_images,
    check_levels,
    checked_size_wh,
    fitting_levels,
    read_rgb,
    read_shown,
    read_shrunk,
)
from widerperson.data.images.in_memory import as_rgb

RAMP = np.arange(256).reshape(8, 32)


def saved(file, values, dtype="u2", **settings):
    values = np.asarray(values).astype(dtype)
    if file.suffix == ".tif":
        kind = "rgb" if values.ndim == 3 else "minisblack"
        tifffile.imwrite(file, values, photometric=kind, **settings)
    else:
        cv2.imwrite(str(file), values[..., ::-1] if values.ndim == 3 else values)
    return file


def advised(images, levels=None):
    with pytest.raises(InputError, match="--pixel-levels") as refusal:
        check_levels(images, levels)
    return tuple(map(float, re.search(r"-levels (\S+),(\S+) ", str(refusal.value)).groups()))


@pytest.mark.parametrize("is_colour", [False, True])
@pytest.mark.parametrize(
    ("suffix", "dtype", "scale"),
    [
        *((suffix, "u2", scale) for suffix in ("png", "tif", "pnm") for scale in (256, 257)),
        *(("tif", dtype, 1 / 255) for dtype in ("f4", "f8")),
        ("tif", "i2", 128),
        ("tif", "u4", 2**24),
    ],
)
def test_white_is_the_full_scale_of_the_type(tmp_path, suffix, dtype, scale, is_colour):
    wanted = np.dstack([RAMP, RAMP // 2, RAMP // 4] if is_colour else [RAMP] * 3)
    file = saved(tmp_path / f"deep.{suffix}", scale * (wanted if is_colour else RAMP), dtype)
    check_levels([file])
    for rgb in (read_rgb(file), read_shown(file), read_shrunk(file, 8)[0]):
        np.testing.assert_array_equal(rgb, wanted)
    assert checked_size_wh(file) == (32, 8)


@pytest.mark.parametrize("is_colour", [False, True])
@pytest.mark.parametrize(
    ("suffix", "dtype", "bits"),
    [
        *(("png", "u2", bits) for bits in (8, 10, 12, 14)),
        ("pnm", "u2", 12),
        *(("tif", dtype, 12) for dtype in ("u2", "i4", "f4")),
        *(("tif", dtype, bits) for dtype in ("i4", "f4") for bits in (8, 16)),
    ],
)
def test_fewer_bits_than_the_type_has_are_refused_with_their_levels(
    tmp_path, suffix, dtype, bits, is_colour
):
    wanted = np.dstack([RAMP, RAMP // 2, RAMP // 4] if is_colour else [RAMP] * 3)
    values = np.rint((wanted if is_colour else RAMP) * (2**bits - 1) / 255)
    file = saved(tmp_path / f"deep.{suffix}", values, dtype)
    levels = advised([file])
    assert levels == fitting_levels([file]) == (0, 2**bits - 1)
    check_levels([file], levels)
    for rgb in (read_rgb(file, levels), read_shown(file), read_shrunk(file, 8)[0]):
        np.testing.assert_array_equal(rgb, wanted)


@pytest.mark.parametrize(("suffix", "dtype", "white"), [("png", "u2", 65535), ("tif", "f4", 1)])
def test_a_dark_picture_among_bright_ones_is_dark(tmp_path, suffix, dtype, white):
    bright, dark = (
        saved(tmp_path / f"{share}.{suffix}", RAMP / 255 * white * share, dtype)
        for share in (1, 0.004)
    )
    check_levels([dark, bright])
    assert (read_rgb(bright).max(), read_rgb(dark).max()) == (255, 1)
    assert advised([dark, photo(tmp_path / "eight_bits.jpg")])
    check_levels([dark], (0, white))


@pytest.mark.parametrize(
    ("dtype", "coldest", "step"), [("u2", 29_000, 6), ("f4", 290, 0.06), ("f4", -10, 0.06)]
)
def test_thermal_frames_get_their_range_despite_a_border_and_a_hot_pixel(
    tmp_path, dtype, coldest, step
):
    values = np.pad(coldest + step * np.tile(RAMP, (8, 2)), [(2, 0), (0, 0)])
    values[-1, -1] = 60_000
    levels = advised([file := saved(tmp_path / "a.tif", values, dtype)])
    assert levels == pytest.approx((coldest, coldest + 255 * step), abs=2 * step)
    for rgb in (read_rgb(file, levels), read_shown(file)):
        np.testing.assert_allclose(rgb[2:10, :32, 0], RAMP, atol=2)


def test_the_levels_of_another_camera_are_refused_and_leave_8_bits_alone(tmp_path):
    twelve_bits, full = (saved(tmp_path / f"{scale}.png", scale * RAMP) for scale in (16, 257))
    assert advised([twelve_bits], (29_000, 30_500)) == (0, 4095)
    assert advised([full], (0, 4095)) == (0, 65535)
    assert advised([RAMP / 255], (0, 4095))
    check_levels([file := photo(tmp_path / "a.jpg")], (29_000, 30_500))
    np.testing.assert_array_equal(read_rgb(file, (29_000, 30_500)), read_rgb(file))
    with pytest.raises(InputError, match="a higher white"):
        read_rgb(full, (4095, 0))


def test_a_split_is_judged_as_one_set(tmp_path):
    images = [dict(id=at, file_name=f"{at}.png") for at in range(40)]
    for at in range(40):
        saved(tmp_path / f"{at}.png", RAMP * (16 if at == 7 else 1))
    truth = read_annotations(write(tmp_path / "val.json", dict(images=images, annotations=[])))
    with pytest.raises(InputError, match=r"0\.png and 39 more: .* --pixel-levels 0,4095 "):
        check_images(truth)
    assert check_images(truth, (0, 4095)) == [(32, 8)] * 40


def test_arrays_and_pil_images_follow_the_same_rule():
    twelve_bits = (16 * RAMP).astype(np.uint16)
    for image in (twelve_bits, PIL.Image.fromarray(twelve_bits)):
        assert (as_rgb(image).max(), advised([image])) == (15, (0, 4095))
        np.testing.assert_array_equal(as_rgb(image, (0, 4095))[..., 0], RAMP)
    for image in (RAMP, RAMP / 255, RAMP.astype(np.float32), (257 * RAMP).astype(np.uint16)):
        np.testing.assert_array_equal(as_rgb(image)[..., 0], RAMP)
    check_levels([RAMP / 2550, np.zeros((4, 4)), RAMP // 10])
    assert advised([RAMP * 0.999]) == (0, 255)
    assert advised([RAMP / 127.5 - 1]) == pytest.approx((-1, 1), abs=0.02)


@pytest.mark.parametrize(("dtype", "scale"), [("u2", 257), ("f4", 1 / 255)])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1)])
def test_a_deep_colour_tiff_is_turned_once(tmp_path, dtype, scale, orientation, turns):
    wanted, tags = np.dstack([RAMP] * 3), [(274, "H", 1, orientation, True)]
    file = saved(tmp_path / "a.tif", scale * wanted, dtype, extratags=tags)
    np.testing.assert_array_equal(read_rgb(file), np.rot90(wanted, turns))
    assert checked_size_wh(file) == read_rgb(file).shape[1::-1]


def test_fractions_may_have_highlights_and_holes(tmp_path):
    check_levels([file := saved(tmp_path / "a.tif", [[0.2, 0.4, np.nan, 7, 0.6]], "f4")])
    assert read_rgb(file)[0, :, 0].tolist() == [51, 102, 0, 255, 153]
