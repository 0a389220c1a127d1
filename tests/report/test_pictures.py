import numpy as np
import PIL.Image
import pytest

from widerperson.report.pictures import batch_picture, fitted


@pytest.mark.parametrize(
    ("size_wh", "expected"),
    [
        ((640, 480), (220, 165)),
        ((333, 1000), (73, 220)),
        ((100, 50), (100, 50)),
        ((1000, 2), (220, 1)),
        ((1, 600), (1, 220)),
    ],
)
def test_a_fitted_picture_keeps_its_shape_never_grows_and_never_vanishes(size_wh, expected):
    assert fitted(PIL.Image.new("RGB", size_wh), 220).size == expected


def test_a_strip_is_seen_in_the_picture_of_its_batch():
    strip, nobody = np.full((1, 2000, 3), 7, np.uint8), np.empty((0, 4))
    assert batch_picture([(strip, nobody, nobody)]).getpixel((320, 0)) == (7, 7, 7)
