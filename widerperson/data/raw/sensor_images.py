"""An annotated image as light on a sensor, which can be recorded again in less of it."""

import copy
import zlib
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

import rawlight
from rawlight import VARIANTS, Frame, Profile, Sensor
from rawlight.arrays import Array, is_tensor, spread
from rawlight.boxes import share_from
from rawlight.colour import TYPICAL
from rawlight.developing import SIMULATED, expected_electrons, expose, linear_light
from rawlight.frame import RGGB
from rawlight.jobs import ESTIMATED, Camera
from rawlight.profile import QUALITIES
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import Bools, Floats, Ints
from widerperson.data.images import Pixels, check_size, read_rgb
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
    sensor_name: str = ""
    caveats: tuple[str, ...] = ()  # why its electrons are not a real camera's, if they are not
    clean: Array | None = field(default=None, repr=False)  # a photo's, for `rawlight.develop`

    @classmethod
    def of_frame(cls, frame: Frame, camera: Camera) -> "SensorImage":
        sensor = camera.profile.sensor_for(frame, **camera.stated)
        levelled = replace(frame, black_dn=sensor.black_dn, white_dn=sensor.white_dn)
        return cls(levelled, sensor, False, *_provenance(frame, camera))

    @classmethod
    def of_photo(cls, rgb: Pixels, camera: Camera, name: object) -> "SensorImage":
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
        whose, caveats = _provenance(replace(blank, history=(SIMULATED,)), camera)
        return cls(blank.recorded(mosaic, sensor), sensor, True, whose, caveats, clean)

    def electrons(self, boxes_xyxy: Floats | None = None) -> Floats:
        """The mean over each box's pixels, or over all. NaN for a box that holds none."""
        return rawlight.mean_electrons(self.frame.mosaic_dn, self.sensor, boxes_xyxy)

    def saturated(self, boxes_xyxy: Floats | None = None) -> Floats:
        """The share of each box's pixels whose electrons are only lower bounds."""
        mosaic = self.frame.mosaic_dn
        if self.is_photo:  # with no noise, any flat area would look clipped
            return share_from(mosaic.round(), self.sensor.white_dn, boxes_xyxy)
        return rawlight.saturated_share(mosaic, self.sensor, boxes_xyxy, self.frame.cfa)

    def checksum(self) -> int:
        """Of all that decides what is recorded and developed."""
        colour = self.frame.colour and (
            self.frame.colour.camera_from_xyz,
            self.frame.colour.neutral,
        )
        stated = repr((self.sensor, self.frame.cfa, colour)).encode()
        content = self.frame.mosaic_dn if self.clean is None else self.clean
        return zlib.crc32(np.ascontiguousarray(content).data, zlib.crc32(stated))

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
    ) -> None:
        self.truth, self.camera = truth, as_camera(sensor)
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
        rgb = read_rgb(path := self.truth.image_path(image))
        people = self.truth.boxes_xyxy[self.people(at)]
        check_size(self.truth, image, (rgb.shape[1], rgb.shape[0]), people)
        return SensorImage.of_photo(rgb, self.camera, path)


def _provenance(frame: Frame, camera: Camera) -> tuple[str, tuple[str, ...]]:
    """Whose gain the frame is read by, and the caveats. One that rawlight wrote has its own."""
    name = "from the files"
    if camera.stated.get("gain_dn_per_e") is not None:
        name = "as stated"
    elif camera.profile != Profile() and not frame.is_ours:
        name = camera.profile.name
    said = " ".join([*frame.history, *camera.doubts(frame)])
    caveats = ["Simulated from sRGB."] if SIMULATED in said else []
    caveats += [
        f"The sensor's figures are {quality}, and so are the electrons."
        for quality in QUALITIES
        if f"figures are {quality}" in said
    ]
    if ESTIMATED in said:
        caveats.append("The read noise is a rough estimate.")
    return name, tuple(caveats)


def as_camera(sensor: AnySensor, iso: float | None = None, cfa: str | None = None) -> Camera:
    """From a sensor file or `generic`; None leaves all to the frames' own files."""
    if isinstance(sensor, Sensor):
        sensor = Camera(stated={k: v for k, v in vars(sensor).items() if k != "read_noise_by_gain"})
    elif not isinstance(sensor, Camera | Profile):
        sensor = Profile.read(sensor) if sensor else Profile()
    camera = sensor if isinstance(sensor, Camera) else Camera(sensor)
    return replace(camera, iso=iso or camera.iso, cfa=cfa or camera.cfa)
