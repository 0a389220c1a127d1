"""Darkening a file's frame: choosing the sensor and the factor, and keeping a record."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rawlight import io
from rawlight.boxes import mean_electrons, saturated_share, share_from
from rawlight.calibration.single import rough_read_noise_dn
from rawlight.darkening import VARIANTS, darken
from rawlight.errors import InputError
from rawlight.frame import Doubt, Frame, parse_pattern
from rawlight.levels import check_scale
from rawlight.profile import Profile
from rawlight.sensor import Sensor, check_factor, check_gain_mode

MONO = "mono"  # in place of a colour pattern, for a sensor that has none


@dataclass(frozen=True)
class Camera:
    """What the user knows of the camera. `stated` wins over the profile and the file."""

    profile: Profile = field(default_factory=Profile)
    stated: Mapping[str, float | None] = field(default_factory=dict)  # by Sensor's names
    iso: float | None = None  # for files that state none
    cfa: str | None = None  # for a mosaic in a PNG, a TIFF or an array

    def read(self, path: Path) -> Frame:
        frame = io.read(path)
        if self.cfa and (cfa := None if self.cfa == MONO else parse_pattern(self.cfa)) != frame.cfa:
            if frame.cfa and (frame.packed_axis is None or not cfa):
                raise InputError(f"{path}: its pattern is {frame.cfa_name}, not {self.cfa}.")
            frame = replace(frame, cfa=cfa)
        return replace(frame, iso=frame.iso or self.iso)

    def with_levels(self, frame: Frame) -> Frame:
        """With the black and white levels filled in as far as they are known."""
        if "white_dn" in (known := self._known_of(frame)):
            check_scale(frame, known["white_dn"])
        return replace(frame, black_dn=known.get("black_dn"), white_dn=known.get("white_dn"))

    def sensor_for(self, frame: Frame) -> tuple[Sensor, list[Doubt]]:
        """The sensor, and why electrons from it are not to be trusted, if they are not."""
        known, doubts = self._known_of(frame), self.doubts(frame)
        if "read_noise_dn" not in known:
            blank = replace(frame, mosaic_dn=None)
            gain = self.profile.sensor_for(blank, **known, read_noise_dn=0).gain_dn_per_e
            if noise := rough_read_noise_dn(self.with_levels(frame), float(np.mean(gain))):
                known["read_noise_dn"] = noise
                doubts.append(Doubt.READ_NOISE)
            else:
                raise InputError(
                    f"{frame.source}: its read noise is unknown, and it has too little that is "
                    "dark and smooth to estimate it from. Give --read-noise DN, or --sensor."
                )
        return self.profile.sensor_for(frame, **known), doubts

    def doubts(self, frame: Frame, changes_gain: bool = False) -> list[Doubt]:
        """The profile's quality, unless it is measured or none of its figures is used.

        A change of gain also uses its highest gain and its table.
        """
        stated = {key for key, value in self.stated.items() if value is not None}
        is_used = bool(self.profile.supplies(frame) - stated) or (
            changes_gain and bool(self.profile.by_iso or "max_gain_dn_per_e" not in stated)
        )
        if is_used and self.profile.quality != "measured":
            return [Doubt[self.profile.quality.upper()]]
        return []

    def _known_of(self, frame: Frame) -> dict[str, Any]:
        stated = {key: value for key, value in self.stated.items() if value is not None}
        return self.profile.known_of(frame) | stated


@dataclass(frozen=True)
class Darkening:
    """How dark, by one of `factor` and the whole frame's mean `electrons`, and with what gain."""

    factor: float | None = None
    electrons: float | None = None
    gain_mode: str = "fixed"
    target_iso: float | None = None  # instead, the profile's settings at this ISO
    variant: str = "noise-aware"
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.factor is None) == (self.electrons is None):
            raise InputError("Give one of --factor, such as 0.01, and --electrons, such as 5.")
        if self.factor is not None:
            check_factor(self.factor)
        if self.electrons is not None and not self.electrons > 0:
            raise InputError(f"--electrons is {self.electrons:g}; it must be above 0.")
        check_gain_mode(self.gain_mode)
        if self.variant not in VARIANTS:
            raise InputError(f"The variant must be one of {', '.join(VARIANTS)}.")
        if self.target_iso is not None and self.gain_mode != "fixed":
            raise InputError("Give --target-iso or --gain-mode, not both.")
        if (self.target_iso or self.gain_mode != "fixed") and not VARIANTS[self.variant].takes_gain:
            raise InputError(f"The variant {self.variant} keeps the gain. Use plain-gain.")

    def apply(self, frame: Frame, camera: Camera) -> tuple[Frame, dict[str, Any]]:
        """The darker frame, and the figures that say what was done."""
        sensor, doubts = camera.sensor_for(frame)
        if self.gain_mode == "adjusted" or self.target_iso:
            doubts = list(dict.fromkeys([*camera.doubts(frame, changes_gain=True), *doubts]))
        [before] = mean_electrons(frame.mosaic_dn, sensor).tolist()
        if self.electrons and self.electrons > before:
            raise InputError(
                f"{frame.source}: has a mean of {before:.4g} electrons, and light can only be "
                "taken away. Give fewer --electrons."
            )
        factor = self.factor or (self.electrons or 0) / before
        target = VARIANTS[self.variant].recorded_by(
            sensor, self._target(frame, camera, sensor, factor)
        )
        mosaic = darken(
            frame.mosaic_dn, sensor, factor, seed=self.seed, target=target, variant=self.variant
        )
        step = f"darkened to {factor:.6g} of the light ({self.variant}, seed {self.seed})"
        rise = float(np.mean(target.gain_dn_per_e) / np.mean(sensor.gain_dn_per_e))
        iso = self.target_iso or (frame.iso and frame.iso * rise)
        said = [doubt.value for doubt in doubts]
        darker = replace(frame.recorded(mosaic, target, step, *said), iso=iso)
        return darker, dict(
            factor=factor,
            electrons_before=before,
            electrons_after=float(mean_electrons(mosaic, target)[0]),
            saturated_before=float(saturated_share(frame.mosaic_dn, sensor, cfa=frame.cfa)[0]),
            saturated_after=float(share_from(mosaic, target.white_dn)[0]),
            at_zero_after=float(np.count_nonzero(mosaic == 0) / mosaic.size),
            gain_dn_per_e=float(np.mean(target.gain_dn_per_e)),
            read_noise_dn=float(np.mean(target.read_noise_dn)),
            history=list(darker.history),
            doubts=said,
        )

    def _target(self, frame: Frame, camera: Camera, sensor: Sensor, factor: float) -> Sensor:
        if self.target_iso is not None:
            if not camera.profile.by_iso:
                raise InputError("--target-iso needs a --sensor that has a table by ISO.")
            bare = Frame(frame.mosaic_dn, frame.cfa, iso=self.target_iso, source="the target")
            return replace(sensor, **camera.profile.at_iso(bare))
        return sensor.in_gain_mode(self.gain_mode, factor)
