import pytest

from widerperson import InputError
from widerperson.plugin.datasets.input_size import move_to_size, size_pair


@pytest.mark.parametrize(
    ("kind", "key", "given", "moved"),
    [
        ("Resize", "scale", (1333, 800), (700, 400)),
        ("RandomResize", "scale", (1400, 800), (700, 400)),
        ("RandomResize", "scale", [(1400, 480), (1400, 800)], [(700, 240), (700, 400)]),
        ("RandomChoiceResize", "scales", [(480, 1400), (800, 1400)], [(240, 700), (700, 400)]),
    ],
)
def test_several_scales_stay_several_and_in_proportion(kind, key, given, moved):
    steps = [dict(type="RandomChoice", transforms=[[step := {"type": kind, key: given}]])]
    move_to_size(steps, (700, 400))
    assert step[key] == moved


def test_what_follows_a_mosaic_keeps_its_proportion_to_it():
    steps = [
        dict(type="CachedMosaic", img_scale=(640, 640)),
        dict(type="RandomResize", scale=(1280, 1280), ratio_range=(0.5, 2)),
        dict(type="RandomCrop", crop_size=(640, 640)),
        dict(type="RandomCrop", crop_size=(0.5, 0.5), crop_type="relative"),
        dict(type="RandomCrop", crop_size=(384, 600), crop_type="absolute_range"),
    ]
    move_to_size(steps, (320, 320))
    sizes = [list(step.values())[1] for step in steps]
    assert sizes == [(320, 320), (640, 640), (320, 320), (0.5, 0.5), (192, 300)]


@pytest.mark.parametrize("size", [0.5, "800", (800, 600, 3), (800, -1), True])
def test_a_size_that_is_not_in_pixels_is_refused(size):
    with pytest.raises(InputError, match="expected pixels"):
        size_pair(size)
