"""Steps of the data pipeline that work with mosaics and light."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import get_box_tensor

from rawlight.arrays import Array, floats
from rawlight.balance import DARKEST_E, BalancedLevels
from rawlight.demosaicing import interpolate
from rawlight.frame import RGGB
from rawlight.jobs import Camera
from rawlight.sensor import check_gain_mode
from widerperson.data import Annotations
from widerperson.data.raw.mosaics import Mosaic
from widerperson.data.raw.sensor_images import SensorImage, SensorImages, as_camera
from widerperson.errors import InputError
from widerperson.plugin.datasets.augmentation.photo import random_generator
from widerperson.plugin.datasets.transforms import PedestrianTransform
from widerperson.progress import track

log = logging.getLogger(__name__)

MEASURED_IMAGES = 500  # enough for a histogram of a dozen bins


@TRANSFORMS.register_module()
class LoadMosaic(PedestrianTransform):
    """The image's RAW frame as `frame`, and its mosaic as `img`. `AODRawInput` must follow."""

    loads_mosaics = True

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        mosaic = results.get("mosaic") or Mosaic(Path(results["img_path"]))
        frame = mosaic.read(Camera())
        shape = frame.mosaic_dn.shape
        return results | dict(frame=frame, img=frame.mosaic_dn, img_shape=shape, ori_shape=shape)


def aodraw_input(mosaic_dn: Array) -> Array:
    """RGB as AODRaw's authors give it to their model: (..., rows, columns, 3), float32.

    The mosaic is taken for RGGB whatever it is, and its DN are neither scaled nor freed of the
    black level, so 14 bits reach 1,690. Their checkpoints need exactly this.
    """
    return 255 * (interpolate(floats(mosaic_dn, mosaic_dn), RGGB, "RGB") / 255) ** (1 / 2.2)


@TRANSFORMS.register_module()
class AODRawInput(BaseTransform):
    """`aodraw_input` of the mosaic, as BGR like any other image of mmdet's."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        return results | dict(img=np.ascontiguousarray(aodraw_input(results["img"])[..., ::-1]))


@TRANSFORMS.register_module()
class LowLight(PedestrianTransform):
    """Darken an image until one of its people has a light level that the dataset lacks.

    It goes straight after `LoadAnnotations`, so that the noise has the size of the sensor's pixels.
    A photo is dimmed and gets the sensor's noise; a mosaic stays a mosaic.

    Args:
        sensor: a sensor file, or `generic`. None is for DNGs with a NoiseProfile.
        gain_modes: one is drawn for each image; see `rawlight darken`.
        darkest_e: the lowest level drawn, as the mean electrons of a pixel in the person's box.
        prob: the share of images darkened. By default, that which levels the histogram.
        iso_table: a CSV of names and ISOs, for frames that state none.
        iso: for photos, if the sensor has a table by ISO.
    """

    def __init__(
        self,
        sensor: str | None = None,
        gain_modes: Sequence[str] | str = ("fixed", "adjusted"),
        darkest_e: float = DARKEST_E,
        prob: float | None = None,
        iso_table: str | None = None,
        iso: float | None = None,
    ) -> None:
        self.gain_modes = [gain_modes] if isinstance(gain_modes, str) else list(gain_modes)
        for mode in self.gain_modes or [""]:
            check_gain_mode(mode)
        if prob is not None and not 0 <= prob <= 1:
            raise InputError(f"LowLight's prob is {prob}; expected a share, from 0 to 1.")
        self.camera, self.darkest_e, self.prob = as_camera(sensor, iso), darkest_e, prob
        self.iso_table = iso_table
        self._isos: dict[str, float | None] = {}  # by path, from the table
        self.levels: BalancedLevels | None = None

    def fit(self, truth: Annotations, are_photos: bool) -> None:
        """Learn what the dataset lacks, from evenly spaced images."""
        originals = SensorImages(truth, self.camera, self.iso_table, are_photos, self.pixel_levels)
        electrons = []
        self._isos = {str(mosaic.path): mosaic.iso for mosaic in originals.mosaics or ()}
        chosen = np.unique(np.linspace(0, len(truth.images) - 1, MEASURED_IMAGES).astype(int))
        for at in track(chosen.tolist(), "Measuring light", len(chosen)):
            original = originals[at]
            electrons.append(original.electrons(truth.boxes_xyxy[originals.people(at)]))
            for mode in self.gain_modes:  # so that a sensor with no highest gain fails now
                original.sensor.in_gain_mode(mode, 1)
        self.levels = BalancedLevels.of(np.concatenate(electrons), self.darkest_e)
        self.prob = self.levels.synthetic_share if self.prob is None else self.prob
        log.info("LowLight darkens %.0f%% of the images.", 100 * self.prob)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if self.levels is None or self.prob is None or "gt_bboxes" not in results:
            raise InputError("LowLight needs a PedestrianDataset, and LoadAnnotations before it.")
        if "scale_factor" in results:
            raise InputError("LowLight must come before any resizing, as a sensor does.")
        rng = random_generator()
        if rng.random() >= self.prob:
            return results
        original = self._capture(results)
        is_person = results["gt_bboxes_labels"] == results.get("person_label", 0)
        boxes = np.asarray(get_box_tensor(results["gt_bboxes"]), dtype=np.float64)
        people = boxes[is_person & ~results["gt_ignore_flags"]]
        [own_e] = original.electrons(rng.choice(people) if len(people) else None)
        if not own_e > 0 or (level := self.levels.draw(rng, own_e)) is None:
            return results
        factor = level / own_e
        target = original.sensor.in_gain_mode(rng.choice(self.gain_modes), factor)
        dark = original.recorded(factor, target, int(rng.integers(2**31)))
        if not original.is_photo:
            return results | dict(frame=dark.frame, img=dark.frame.mosaic_dn)
        return results | dict(img=np.ascontiguousarray(dark.developed()[..., ::-1]))

    def _capture(self, results: dict[str, Any]) -> SensorImage:
        if "frame" not in results:
            return SensorImage.of_photo(results["img"][..., ::-1], self.camera, results["img_path"])
        frame = results["frame"]
        iso = self._isos.get(results["img_path"]) or frame.iso or self.camera.iso
        return SensorImage.of_frame(replace(frame, iso=iso), self.camera)
