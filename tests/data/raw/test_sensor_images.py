"""A photo in less light is the photo, dimmed, with the sensor's noise and nothing else."""

import numpy as np
import pytest

from rawlight import Sensor
from rawlight.colour import decode_srgb, encode_srgb
from widerperson.data.raw import sensor_images
from widerperson.data.raw.sensor_images import SensorImage, as_camera

# Every pixel differs from its neighbours, which no mosaic can hold. It is taller than one band.
PHOTO = np.random.default_rng(0).integers(256, size=(301, 45, 3), dtype=np.uint8)


@pytest.mark.parametrize("factor", [1, 0.1])
@pytest.mark.parametrize("mode", ["fixed", "adjusted"])
def test_with_no_noise_the_simulation_returns_the_photo(monkeypatch, mode, factor):
    def noiseless(light_e, sensor, exposure, seed):
        return exposure * light_e * sensor.gain_dn_per_e + sensor.black_dn

    monkeypatch.setattr(sensor_images, "expose", noiseless)
    original = SensorImage.of_photo(PHOTO, as_camera("generic"), "photo")
    seen = original.recorded(factor, original.sensor.in_gain_mode(mode, factor), seed=0)
    brightness = factor if mode == "fixed" else 1
    dimmed = 255 * encode_srgb(brightness * decode_srgb(PHOTO / 255))
    assert np.abs(seen.developed() - dimmed).max() < 0.51
    assert (seen.developed(1 / brightness) == PHOTO).all()


def test_a_flat_photo_gets_the_noise_that_a_raw_frame_of_it_has():
    camera = as_camera(Sensor(2, 4, 256, 4095))
    original = SensorImage.of_photo(np.full((64, 64, 3), 150, np.uint8), camera, "grey")
    photo = original.recorded(0.2, original.sensor, seed=0)
    raw = SensorImage(photo.frame, photo.sensor)
    assert photo.developed().std() > 3
    assert np.abs(photo.developed().astype(int) - raw.developed()).max() <= 1
