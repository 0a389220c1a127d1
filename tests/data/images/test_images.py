import struct
import unicodedata

import numpy as np
import PIL.Image
import pytest
import tifffile

from tests.builders import coco, photo, release, write
from widerperson import InputError, read_annotations
from widerperson.data import limits
from widerperson.data.images import (
    check_images,
    checked_size_wh,
    is_photo,
    read_rgb,
    stated_size_wh,
)
from widerperson.data.names import locate

# How the stored pixels must be turned for each EXIF orientation.
UPRIGHT = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


def exif(orientation):
    tags = PIL.Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", UPRIGHT)
def test_pixels_and_size_follow_the_exif_orientation(tmp_path, orientation, suffix):
    upright = UPRIGHT[orientation](read_rgb(photo(tmp_path / f"plain.{suffix}")))
    turned = photo(tmp_path / f"turned.{suffix}", exif=exif(orientation))
    np.testing.assert_array_equal(read_rgb(turned), upright)
    assert checked_size_wh(turned) == upright.shape[1::-1]


@pytest.mark.parametrize(
    ("mode", "grey"), [("L", 100), ("I;16", 100 * 256), ("RGBA", (100, 100, 100, 255))]
)
def test_other_modes_become_eight_bit_rgb(tmp_path, mode, grey):
    PIL.Image.new(mode, (3, 2), grey).save(tmp_path / "grey.png")
    np.testing.assert_array_equal(read_rgb(tmp_path / "grey.png"), np.full((2, 3, 3), 100))


def test_a_pngs_exif_may_follow_its_pixels(tmp_path):
    content = (file := photo(tmp_path / "a.png", exif=exif(6))).read_bytes()
    start, pixels = content.index(b"eXIf") - 4, content.index(b"IDAT") - 4
    write(file, content[:start] + content[pixels:-12] + content[start:pixels] + content[-12:])
    assert stated_size_wh(file) == read_rgb(file).shape[1::-1] == (48, 64)


def test_a_mistyped_exif_tag_does_not_matter(tmp_path):
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    block = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    assert read_rgb(photo(tmp_path / "odd.jpg", exif=block)).shape == (64, 48, 3)


def test_missing_and_damaged_images_are_all_counted(tmp_path):
    truth = read_annotations(coco(tmp_path / "val.json", [], images=4, size_wh=(64, 48)))
    write(tmp_path / "photo1.jpg", (tmp_path / "photo1.jpg").read_bytes()[:-500])
    write(tmp_path / "photo2.jpg", "not a picture")
    (tmp_path / "photo3.jpg").unlink()
    with pytest.raises(InputError, match=r"photo1.jpg: cannot be read.*3 of the 4 images"):
        check_images(truth)


def test_a_size_unlike_the_annotation_is_an_error(tmp_path):
    truth = read_annotations(coco(tmp_path / "val.json", [], size_wh=(64, 48)))
    photo(tmp_path / "photo1.jpg", exif=exif(6))
    with pytest.raises(InputError, match=r"is 48x64, but .* says 64x48.*EXIF"):
        check_images(truth)


def test_a_shrunken_release_image_is_an_error(tmp_path):
    truth = read_annotations(release(tmp_path, {"1": [(1, 70, 0, 90, 40)]}, size_wh=(64, 48)))
    with pytest.raises(InputError, match="Was it resized"):
        check_images(truth)


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 pixels"):
        read_rgb(photo(tmp_path / "large.jpg"))


def test_a_grey_tiff_on_its_side_is_turned_and_not_scrambled(tmp_path):
    grey = np.arange(24, dtype=np.uint8).reshape(4, 6)
    tifffile.imwrite(tmp_path / "a.tif", grey, extratags=[(274, "H", 1, 6, True)])
    assert read_rgb(tmp_path / "a.tif")[..., 0].tolist() == np.rot90(grey, -1).tolist()


@pytest.mark.parametrize(
    ("settings", "zeros"),
    [
        ({}, slice(-3000, None)),
        ({}, slice(-100, None)),
        ({}, slice(-3000, -2)),
        ({}, slice(2048, 2560)),
        (dict(optimize=True), slice(-3000, None)),
        (dict(progressive=True), slice(-3000, None)),
    ],
)
def test_a_jpeg_that_is_partly_zeros_is_damaged(tmp_path, settings, zeros):
    noise = np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)
    PIL.Image.fromarray(noise).save(file := tmp_path / "a.jpg", quality=90, **settings)
    content = np.fromfile(file, np.uint8)
    content[zeros] = 0
    content.tofile(file)
    for read in (checked_size_wh, read_rgb):
        with pytest.raises(InputError, match=r"a\.jpg: cannot be read"):
            read(file)


def test_zeros_that_are_padding_or_a_flat_area_are_no_damage(tmp_path):
    content, wanted = (file := photo(tmp_path / "a.jpg")).read_bytes(), read_rgb(file)
    for padded in (content + bytes(999), content[:-2] + bytes(999) + content[-2:]):
        np.testing.assert_array_equal(read_rgb(write(file, padded)), wanted)
    (flat := PIL.Image.new("RGB", (800, 800), "white")).paste("red", (700, 700, 800, 800))
    flat.save(file, optimize=True)
    assert (bytes(512) in file.read_bytes(), checked_size_wh(file)) == (True, (800, 800))


def test_avif_is_a_photo_by_its_name_or_its_content(tmp_path):
    assert is_photo(file := photo(tmp_path / "a.avif"))
    assert is_photo(file.rename(tmp_path / "download"))


@pytest.mark.parametrize(("listed", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_in_either_form_name_the_same_image(tmp_path, listed, stored):
    name, on_disk = (unicodedata.normalize(form, "Zürich/café.jpg") for form in (listed, stored))
    photo(tmp_path / on_disk)
    images = [dict(id=1, file_name=name), dict(id=2, file_name="Bern/café.jpg")]
    photo(tmp_path / images[1]["file_name"])
    truth = read_annotations(write(tmp_path / "val.json", dict(images=images, annotations=[])))
    assert (check_images(truth), locate([on_disk], truth, "")) == ([(64, 48)] * 2, [0])
