import struct

import numpy as np
import PIL.Image
import pytest
import tifffile

from tests.builders import coco, photo, release, write
from widerperson import InputError, read_annotations
from widerperson.data import limits
from widerperson.data.images import check_images, checked_size_wh, read_rgb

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


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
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
