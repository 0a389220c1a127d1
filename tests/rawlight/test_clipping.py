"""Cameras that clip under the white level which they state."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import rawlight
from rawlight.colour import TYPICAL
from rawlight.frame import RGGB
from tests.rawlight.cameras import SENSOR, X_TRANS, dng, expose, tiled

CAMERA = replace(SENSOR, white_dn=16383)


def grey_ramp(cfa, clips, brightest_e=20_000):
    """The mosaic, and which of its sites are clipped."""
    letters = tiled(cfa, (60, 240))
    response, clip = (np.vectorize(each.get)(letters) for each in (dict(R=0.5, G=1, B=0.6), clips))
    light = response * np.linspace(0, brightest_e, 240)
    mosaic = expose(light, np.random.default_rng(0), CAMERA)
    return np.minimum(mosaic, clip).astype(np.uint16), mosaic >= clip


@pytest.mark.parametrize("cfa", [RGGB, ("GB", "RG"), X_TRANS])
@pytest.mark.parametrize(
    "clips", [dict(R=16383, G=15778, B=16383), dict(R=13000, G=13584, B=14000)]
)
def test_each_colour_is_saturated_from_its_own_level(cli, tmp_path, cfa, clips):
    mosaic, is_clipped = grey_ramp(cfa, clips)
    mosaic[0, -1], is_clipped[0, -1] = 16383, True  # a hot site
    options = ("--factor", 0.1, "--gain", 2, "--read-noise", 7, "--json")
    done = cli("darken", dng(tmp_path / "a.dng", mosaic, cfa), tmp_path / "b.dng", *options)
    assert json.loads(done.out)["saturated_before"] == pytest.approx(is_clipped.mean())
    [share] = rawlight.saturated_share(mosaic, CAMERA, [[95, 3, 170, 50]], cfa)
    assert share == pytest.approx(is_clipped[3:50, 95:170].mean())


def test_a_small_lamp_counts_and_a_bright_frame_of_coarse_values_does_not():
    mosaic = expose(np.full((400, 400), 6000), np.random.default_rng(0), CAMERA) // 64 * 64
    assert rawlight.saturated_share(mosaic, CAMERA) == 0
    mosaic[:10, :10] = 15_000
    assert rawlight.saturated_share(mosaic, CAMERA) == 100 / 400**2


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_early_highlights_are_white_and_the_rest_keeps_its_exposure(kind):
    def developed(clip):
        mosaic = grey_ramp(RGGB, dict.fromkeys("RGB", clip))[0].astype(np.float32)
        frame = rawlight.Frame(kind(mosaic), RGGB, 512, 16383, colour=TYPICAL)
        return np.asarray(rawlight.develop(frame))

    early, late = developed(13584), developed(16383)
    assert early[:, 120:].min() > 254.5
    assert np.ptp(early.mean(axis=0)[20:], axis=1).max() < 6  # grey all along
    assert np.array_equal(early[:, :70], late[:, :70])
