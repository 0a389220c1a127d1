"""An annotated image as light on a sensor, which can be recorded again in less of it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np
import PIL.Image

import rawlight
from rawlight import VARIANTS, Frame, Profile, Sensor
from rawlight.arrays import Array, is_tensor, spread
from rawlight.boxes import share_from
from rawlight.colour import TYPICAL
from rawlight.developing import expected_electrons, expose, linear_light
from rawlight.frame import RGGB, Doubt
from rawlight.jobs import Camera
from rawlight.outputs import checksum
from rawlight.photos.depth import checked_levels
from widerperson.data import names
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import Bools, Floats, Ints
from widerperson.data.images import Levels, check_levels, check_size, seq
from widerperson.data.images.decoding import opened
from widerperson.data.raw.mosaics import find_mosaics
from widerperson.errors import InputError
from widerperson.files import StrPath

AnySensor = Camera | Profile | Sensor | StrPath | None


@dataclass(frozen=True)
class SensorImage:
    """A photo's mosaic has no noise and no rounding: it is the light itself, in DN."""

    frame: Frame
    sensor: Sensor
    is_photo: bool = False
    clean: Array | None = field(default=None, repr=False)  # a photo's, for `rawlight.develop`

    @classmethod
    def of_frame(cls, frame: Frame, camera: Camera) -> "SensorImage":
        sensor = camera.profile.sensor_for(frame, **camera.stated)
        history = (*frame.history, *(doubt.value for doubt in camera.doubts(frame)))
        levelled = replace(frame, black_dn=sensor.black_dn, white_dn=sensor.white_dn)
        return cls(replace(levelled, history=history), sensor)

    @classmethod
    def of_photo(cls, rgb: Array, camera: Camera, name: object) -> "SensorImage":
        blank = Frame(None, RGGB, colour=TYPICAL, iso=camera.iso, source=str(name))
        if camera.profile == Profile() and not any(camera.stated.values()):
            raise InputError(
                f"{name}: is a photo, so a sensor must be named to record it with. Give --sensor "
                "with a file from `rawlight calibrate`, or --sensor generic to try things out."
            )
        sensor = camera.profile.sensor_for(blank, **camera.stated)
        clean = linear_light(rgb)
        light = expected_electrons(clean, sensor)
        mosaic = light * spread(sensor.gain_dn_per_e, light) + spread(sensor.black_dn, light)
        history = (doubt.value for doubt in (Doubt.SIMULATED, *camera.doubts(blank)))
        return cls(blank.recorded(mosaic, sensor, *history), sensor, True, clean)

    def electrons(self, boxes_xyxy: Floats | None = None) -> Floats:
        """The mean over each box's pixels, or over all. NaN for a box that holds none."""
        return rawlight.mean_electrons(self.frame.mosaic_dn, self.sensor, boxes_xyxy)

    def saturated(self, boxes_xyxy: Floats | None = None) -> Floats:
        """The share of each box's pixels whose electrons are only lower bounds."""
        mosaic = self.frame.mosaic_dn
        if self.is_photo:  # with no noise, any flat area would look clipped
            return share_from(mosaic.round(), self.sensor.white_dn, boxes_xyxy)
        return rawlight.saturated_share(mosaic, self.sensor, boxes_xyxy, self.frame.cfa)

    def recorded(
        self, factor: float, target: Sensor, seed: int, variant: str = "noise-aware"
    ) -> "SensorImage":
        """In `factor` times the light, as `target` would record it. See `rawlight.darken`."""
        mosaic, sensor = self.frame.mosaic_dn, VARIANTS[variant].recorded_by(self.sensor, target)
        if self.is_photo:
            light = rawlight.to_electrons(mosaic, self.sensor).clip(min=0)
            mosaic = expose(light, sensor, factor, seed=seed)
        else:
            mosaic = rawlight.darken(
                mosaic, self.sensor, factor, seed=seed, target=target, variant=variant
            )
        brightness = factor * _full_scale_e(self.sensor) / _full_scale_e(sensor)
        clean = None if self.clean is None else brightness * self.clean
        return SensorImage(self.frame.recorded(mosaic, sensor), sensor, clean=clean)

    def developed(self, exposure: float = 1) -> Array:
        """As a detector of sRGB sees it: uint8, (rows, columns, 3), an array or tensor as given."""
        rgb = rawlight.develop(self.frame, exposure, clean=self.clean).round()
        return rgb.byte() if is_tensor(rgb) else rgb.astype(np.uint8)


def _full_scale_e(sensor: Sensor) -> float:
    return float((sensor.white_dn - np.mean(sensor.black_dn)) / np.mean(sensor.gain_dn_per_e))


class SensorImages:
    """A split's images, read on demand. RAW files are used where there are any, unless `photos`."""

    def __init__(
        self,
        truth: Annotations,
        sensor: AnySensor,
        iso_table: StrPath | None = None,
        photos: bool = False,
        levels: Levels | None = None,
    ) -> None:
        self.truth, self.camera, self._levels = truth, as_camera(sensor), levels
        table = Path(iso_table).expanduser() if iso_table else None
        self.mosaics = None if photos else find_mosaics(truth, table)
        if table and not self.mosaics:
            raise InputError(f"{table}: is for RAW frames. For photos, give one ISO.")
        self._rows = truth.rows_by_image()

    @property
    def are_photos(self) -> bool:
        return self.mosaics is None

    def of_images(self, keep: Bools) -> "SensorImages":
        kept = copy.copy(self)
        kept.truth = self.truth.of_images(keep)
        kept._rows = kept.truth.rows_by_image()
        kept.mosaics = self.mosaics and list(compress(self.mosaics, keep))
        return kept

    def people(self, at: int) -> Ints:
        """The rows of the people in one image."""
        return self._rows[at][self.truth.roles[self._rows[at]] == Role.PERSON]

    def __getitem__(self, at: int) -> SensorImage:
        if self.mosaics:
            return SensorImage.of_frame(self.mosaics[at].read(self.camera), self.camera)
        image = self.truth.images[at]
        rgb = _read_photo(path := self.truth.image_path(image), self._levels)
        people = self.truth.boxes_xyxy[self.people(at)]
        check_size(self.truth, image, (rgb.shape[1], rgb.shape[0]), people)
        return SensorImage.of_photo(rgb, self.camera, path)

    def require_white(self, images: Sequence[int]) -> None:
        """Refuse photos of over 8 bits whose white, and with it their light, is in doubt."""
        if self.are_photos:
            paths = [self.truth.image_path(self.truth.images[at]) for at in images]
            check_levels(paths, self._levels)

    def checksums(self, images: Sequence[int]) -> list[object]:
        """Of all that decides what those images are, without decoding any."""
        camera, of_file = self.camera, cache(lambda path: path and checksum(names.on_disk(path)))

        def of_image(at: int) -> object:
            if self.mosaics:
                own = self.mosaics[at]
                files = map(of_file, (own.path, own.jpeg, own.original))
                return *files, own.size_wh, own.iso, own.is_portrait
            path = self.truth.image_path(self.truth.images[at])
            return (of_file(path.parent), path.name) if seq.is_frame(path) else of_file(path)

        stated = {key: value for key, value in sorted(camera.stated.items()) if value is not None}
        sensor = replace(camera.profile, name=""), stated, camera.iso, camera.cfa, self._levels
        return [sensor, *map(of_image, images)]


def _read_photo(path: Path, levels: Levels | None) -> Array:
    """From 0 to 255. One of over 8 bits is not rounded, which would misstate its dark parts."""
    with opened(path) as photo:
        if not photo.deep:
            return np.asarray(photo.rgb())
        black, white = checked_levels(levels) if levels else (0, photo.deep.full_scale)
        values = np.nan_to_num(np.atleast_3d(photo.deep.values).astype(np.float32))
        planes = np.moveaxis(255 * ((values - black) / (white - black)).clip(0, 1), 2, 0)
        upright = np.dstack([np.asarray(photo.upright(PIL.Image.fromarray(p))) for p in planes])
        return np.broadcast_to(upright, (*upright.shape[:2], 3))


def as_camera(sensor: AnySensor, iso: float | None = None, cfa: str | None = None) -> Camera:
    """From a sensor file or `generic`; None leaves all to the frames' own files."""
    if isinstance(sensor, Sensor):
        sensor = Camera(stated={k: v for k, v in vars(sensor).items() if k != "read_noise_by_gain"})
    elif not isinstance(sensor, Camera | Profile):
        sensor = Profile.read(sensor) if sensor else Profile()
    camera = sensor if isinstance(sensor, Camera) else Camera(sensor)
    return replace(camera, iso=iso or camera.iso, cfa=cfa or camera.cfa)
