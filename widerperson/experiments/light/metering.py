"""Opening a study's images, and measuring how much light each person has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rawlight import Sensor
from widerperson.data import Annotations, Floats, read_annotations
from widerperson.data.formats import aodraw
from widerperson.data.raw.sensor_images import AnySensor, SensorImage, SensorImages, as_camera
from widerperson.errors import InputError, some_of
from widerperson.evaluation.scoring import labelled_truth
from widerperson.experiments.threads import ahead
from widerperson.files import StrPath
from widerperson.progress import track


def read_split(
    truth: Annotations | StrPath,
    *,
    split: str | None = None,
    images: StrPath | None = None,
    person_category: str | None = None,
) -> Annotations:
    """Read a labelled split. The settings are those of `read_annotations`."""
    if not isinstance(truth, Annotations):
        truth = read_annotations(truth, split, person_category, images, True)
    return labelled_truth(truth, None, None)


def open_images(
    truth: Annotations,
    *,
    tags: Sequence[str] = (),
    without_tags: Sequence[str] = (),
    sensor: AnySensor = None,
    iso_table: StrPath | None = None,
    iso: float | None = None,
    cfa: str | None = None,
    photos: bool = False,
) -> SensorImages:
    """Open a split's images as light on a sensor.

    Args:
        tags, without_tags: keep the images that have all of the first and none of the second.
        sensor: a sensor file, `generic`, or rawlight's `Profile` or `Sensor`.
        iso_table: a CSV of names and ISOs. `iso` is for files that state none.
        cfa: the colour pattern of a PNG, a TIFF or an array, such as `RGGB`; or `mono`.
        photos: use the photos even where RAW files lie beside them.
    """
    truth = _tagged(truth, tags, without_tags)
    return SensorImages(truth, as_camera(sensor, iso, cfa), iso_table, photos)


@dataclass(frozen=True)
class ImageLight:
    """Of one whole image."""

    electrons: float
    saturated_share: float
    checksum: int
    original: SensorImage  # less its mosaic

    @property
    def sensor(self) -> Sensor:
        return self.original.sensor


@dataclass(frozen=True, eq=False)
class LightReadings:
    images: dict[int, ImageLight]  # by position in the truth
    electrons: Floats  # by row of the truth; NaN for all but the people inside those images
    saturated_share: Floats

    @classmethod
    def of(cls, originals: SensorImages, images: Iterable[int]) -> "LightReadings":
        """It reads every one of `images`, so a bad file is found before the long part starts."""
        boxes, listed = originals.truth.boxes_xyxy, sorted(set(map(int, images)))
        electrons, saturated = np.full((2, len(boxes)), np.nan)

        def measure(at: int) -> ImageLight:
            original, rows = originals[at], originals.people(at)
            whole = [[0, 0, *original.frame.mosaic_dn.shape[::-1]]]
            areas = np.vstack([whole, boxes[rows]])
            light, shares = original.electrons(areas), original.saturated(areas)
            electrons[rows], saturated[rows] = light[1:], shares[1:]
            frame = replace(original.frame, mosaic_dn=None)
            return ImageLight(
                float(light[0]),
                float(shares[0]),
                original.checksum(),
                replace(original, frame=frame, clean=None),
            )

        measured = track(ahead(measure, listed), "Measuring light", len(listed))
        return cls(dict(zip(listed, measured, strict=True)), electrons, saturated)


def _tagged(truth: Annotations, tags: Sequence[str], without: Sequence[str]) -> Annotations:
    wanted, unwanted = ({each} if isinstance(each, str) else set(each) for each in (tags, without))
    known = {tag for image in truth.images for tag in image.tags}
    keep = np.array([wanted <= set(i.tags) and not unwanted & set(i.tags) for i in truth.images])
    if not keep.any() or unwanted - known - {aodraw.PORTRAIT}:
        listed = some_of(sorted(known), shown=10) or "none"
        raise InputError(
            f"{truth.source}: those tags leave no image, or are unknown. It has {listed}."
        )
    return truth if keep.all() else truth.of_images(keep)
