"""The light that a dataset's images and people really have."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from rawlight import Frame, Profile, Sensor
from rawlight.folders import RAW_SUFFIXES
from rawlight.jobs import MONO, Camera
from widerperson.data import Floats
from widerperson.data.raw.sensor_images import SensorImage, SensorImages
from widerperson.errors import InputError
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.study import Caveat
from widerperson.experiments.threads import ahead
from widerperson.progress import track


@dataclass(frozen=True)
class ImageLight:
    """Of one whole image."""

    electrons: float
    saturated_share: float
    sensor: Sensor
    sensor_name: str
    caveats: Sequence[str]  # the names of `Caveat`s


@dataclass(frozen=True, eq=False)
class LightReadings:
    images: dict[int, ImageLight]  # by position in the truth
    electrons: Floats  # by row of the truth; NaN for all but the people inside those images
    saturated_share: Floats

    @classmethod
    def of(cls, originals: SensorImages, images: Sequence[int], develops: bool) -> "LightReadings":
        """It reads every one of `images`, so a bad file is found before the long part starts."""
        originals.require_white(images)
        boxes, camera = originals.truth.boxes_xyxy, originals.camera
        electrons, saturated = np.full((2, len(boxes)), np.nan)

        def measure(at: int) -> ImageLight:
            image, rows = originals[at], originals.people(at)
            areas = np.vstack([[0, 0, *image.frame.mosaic_dn.shape[::-1]], boxes[rows]])
            light, shares = image.electrons(areas), image.saturated(areas)
            electrons[rows], saturated[rows] = light[1:], shares[1:]
            caveats = [doubt.name for doubt in image.frame.doubts]
            if develops and _lacks_colour(image.frame, camera):
                caveats.append(Caveat.NO_COLOUR.name)
            whole = float(light[0]), float(shares[0])
            return ImageLight(*whole, image.sensor, _sensor_name(image, camera), caveats)

        measured = track(ahead(measure, images), "Measuring light", len(images))
        return cls(dict(zip(images, measured, strict=True)), electrons, saturated)

    def to_shot(self) -> Shot:
        """For the journal."""
        images = {str(at): asdict(image) for at, image in self.images.items()}
        return Shot(np.array([self.electrons, self.saturated_share]), images)

    @classmethod
    def from_shot(cls, shot: Shot) -> "LightReadings":
        images = {
            int(at): replace(ImageLight(**image), sensor=Sensor(**image["sensor"]))
            for at, image in shot.figures.items()
        }
        return cls(images, *shot.detections)


def _sensor_name(image: SensorImage, camera: Camera) -> str:
    """Whose gain the image is read by. A frame that rawlight wrote has its own."""
    if camera.stated.get("gain_dn_per_e") is not None:
        return "as stated"
    if camera.profile != Profile() and (image.is_photo or not image.frame.is_ours):
        return camera.profile.name
    return "from the files"


def _lacks_colour(frame: Frame, camera: Camera) -> bool:
    """For a detector of sRGB. An array does not say whether it is monochrome."""
    is_bare = Path(frame.source).suffix.lower() not in RAW_SUFFIXES and not frame.is_ours
    if is_bare and not (frame.cfa or camera.cfa):
        raise InputError(f"{frame.source}: states no colour pattern. Give --cfa RGGB, or {MONO}.")
    return bool(frame.cfa and not frame.colour)
