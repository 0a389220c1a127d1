"""What is known of a camera, as a YAML file, and the `Sensor` that follows for one frame."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rawlight.colour import FILTERS
from rawlight.errors import InputError
from rawlight.frame import Frame, by_filter
from rawlight.levels import check_black, check_scale
from rawlight.paths import StrPath, new_file, read_limited
from rawlight.sensor import Sensor, as_level

FORMAT_VERSION = 1
LEVELS = ("gain_dn_per_e", "read_noise_dn", "black_dn", "white_dn")
QUALITIES = ("measured", "rough", "illustrative")
Settings = Mapping[str, Any]  # some of LEVELS; all but white may map colours to values
_MAX_BYTES = 2**20
_HOW_TO_GET = {
    "gain_dn_per_e": (
        "its gain is unknown, and is never guessed. Give --gain DN_PER_E, or --sensor with a file "
        "from `rawlight calibrate`. To only try things out, give --sensor generic."
    ),
    "read_noise_dn": "its read noise is unknown. Give --read-noise DN, or --sensor.",
    "black_dn": "it states no black level. Give --black DN, a dark frame's mean, or --sensor.",
    "white_dn": "it states no white level. Give --white DN, such as 4095 for 12 bits, or --sensor.",
}


class _Loader(yaml.SafeLoader):
    """Without two rules of YAML 1.1: that 0512 is octal, and that the last of equal keys wins."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := str(key.value)) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: {name} is there twice")
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_number(self, node: yaml.ScalarNode) -> int | str:
        """As its text, which `_number` reads as a decimal."""
        return self.construct_yaml_int(node) if node.value.startswith("0x") else node.value


for _kind in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_number)


@dataclass(frozen=True)
class Profile:
    settings: Settings = field(default_factory=dict)  # at any ISO
    by_iso: Mapping[float, Settings] = field(default_factory=dict)
    max_gain_dn_per_e: float | None = None  # by default the table's highest
    quality: str = "measured"
    name: str = "the sensor"

    @classmethod
    def read(cls, path: StrPath) -> "Profile":
        """A sensor file, or the illustrative one that is named `generic`."""
        file = Path(path).expanduser()
        if str(path) == "generic" and not file.is_file():
            file = Path(__file__).with_name("generic.yaml")
        try:
            content = yaml.load(read_limited(file, _MAX_BYTES), _Loader)
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())}).") from None
        extras = ("format_version", "name", "quality", "max_gain_dn_per_e", "by_iso")
        content = _checked_keys(content, (*LEVELS, *extras), str(path))
        if _number(content.get("format_version", 1), f"{path}, format_version") > FORMAT_VERSION:
            raise InputError(f"{path}: has a later format. Upgrade rawlight to read it.")
        if (quality := content.get("quality", "measured")) not in QUALITIES:
            raise InputError(f"{path}: quality must be one of {', '.join(QUALITIES)}.")
        if not isinstance(table := content.get("by_iso", {}), dict):
            raise InputError(f"{path}: by_iso must map each ISO to its settings.")
        by_iso: dict[float, Settings] = {}
        for iso, row in table.items():
            if (number := _number(iso, f"{path}, an ISO", positive=True)) in by_iso:
                raise InputError(f"{path}: ISO {number:g} is there twice. Remove one.")
            by_iso[number] = _settings(row, f"{path}, ISO {iso}")
        highest = content.get("max_gain_dn_per_e")
        return cls(
            _settings({key: content[key] for key in LEVELS if key in content}, str(path)),
            by_iso,
            None if highest is None else _number(highest, f"{path}, max_gain_dn_per_e", True),
            quality,
            str(content.get("name", file.name)),
        )

    def write(self, path: StrPath, overwrite: bool = False) -> None:
        with new_file(Path(path).expanduser(), overwrite) as temporary:
            temporary.write_text(yaml.safe_dump(self.to_dict(), sort_keys=False), encoding="utf-8")

    def to_dict(self) -> dict[str, Any]:
        table = {int(i) if i == int(i) else i: dict(row) for i, row in sorted(self.by_iso.items())}
        optional = dict(max_gain_dn_per_e=self.max_gain_dn_per_e, by_iso=table)
        header = dict(format_version=FORMAT_VERSION, quality=self.quality)
        return {**header, **self.settings, **{key: v for key, v in optional.items() if v}}

    def known_of(self, frame: Frame) -> dict[str, Any]:
        """Each of LEVELS that this profile or the frame's file states.

        The file's black and white levels win. Its gain and read noise win only if rawlight wrote
        them, as it may have changed them; a maker's NoiseProfile gives way.
        """
        own, listed = _own(frame), self._listed_for(frame)
        whites = [each["white_dn"] for each in (own, listed) if "white_dn" in each]
        if whites and max(whites) > 1.5 * min(whites) and self.quality != "illustrative":
            raise InputError(
                f"{frame.source}: its white level is {own['white_dn']:g}, and that of {self.name} "
                f"{listed['white_dn']:g}, so the gain there is for another camera or bit depth. "
                "Calibrate on frames like this one, or remove white_dn if the gain does hold."
            )
        return own | {key: listed[key] for key in self.supplies(frame)}

    def supplies(self, frame: Frame) -> set[str]:
        """Those of `known_of(frame)` that come from this profile, and not from the file."""
        return self._listed_for(frame).keys() - (_own(frame).keys() & {"black_dn", "white_dn"})

    def _listed_for(self, frame: Frame) -> dict[str, Any]:
        if frame.is_ours and len(_own(frame)) == len(LEVELS):
            return {}
        listed = {key: _tile(value, frame, self.name) for key, value in self.settings.items()}
        return listed | self.at_iso(frame)

    def sensor_for(self, frame: Frame, **stated: float | None) -> Sensor:
        """`known_of(frame)`, under any of Sensor's settings that are `stated` and not None."""
        settings = self.known_of(frame)
        settings.update({key: value for key, value in stated.items() if value is not None})
        for key, advice in _HOW_TO_GET.items():
            if key not in settings:
                raise InputError(f"{frame.source}: {advice}")
        rows = [{**self.settings, **row} for row in self.by_iso.values()]
        table = [
            (_mean(row["gain_dn_per_e"]), _mean(row["read_noise_dn"]))
            for row in rows
            if "gain_dn_per_e" in row and "read_noise_dn" in row
        ]
        highest = self.max_gain_dn_per_e or (max(table)[0] if len(table) > 1 else None)
        settings.setdefault("max_gain_dn_per_e", highest)
        sensor = Sensor(**settings, read_noise_by_gain=tuple(table))
        if frame.mosaic_dn is not None:
            check_scale(frame, sensor.white_dn)
            check_black(frame, sensor)
        return sensor

    def at_iso(self, frame: Frame) -> dict[str, Any]:
        """The table's levels at the frame's ISO. Between two rows they are interpolated."""
        if not (isos := sorted(self.by_iso)):
            return {}
        if not (frame.iso and isos[0] <= frame.iso <= isos[-1]):
            has = f"is at ISO {frame.iso:g}" if frame.iso else "states no ISO"
            listed = ", ".join(f"{iso:g}" for iso in isos)
            raise InputError(
                f"{frame.source}: {has}, and {self.name} has ISO {listed}. "
                f"{'Calibrate at that ISO too.' if frame.iso else 'Give --iso.'}"
            )
        low, high = max(i for i in isos if i <= frame.iso), min(i for i in isos if i >= frame.iso)
        share = (frame.iso - low) / (high - low) if high > low else 0
        levels: dict[str, Any] = {}
        for key in self.by_iso[low].keys() & self.by_iso[high].keys():
            first, second = (
                np.asarray(_tile(self.by_iso[i][key], frame, self.name)) for i in (low, high)
            )
            level = first + share * (second - first)
            levels[key] = round(float(level)) if key == "white_dn" else as_level(level)
        return levels


def _own(frame: Frame) -> dict[str, Any]:
    return {key: value for key in LEVELS if (value := getattr(frame, key)) is not None}


def _tile(value: Any, frame: Frame, name: str) -> Any:
    if not isinstance(value, Mapping):
        return value
    if not frame.cfa or not set("".join(frame.cfa)) <= set(value):
        raise InputError(
            f"{frame.source}: its pattern is {frame.cfa_name or 'unknown or monochrome'}, and "
            f"{name} has levels for {', '.join(value)}. For a PNG or an array, give --cfa."
        )
    return by_filter(frame.cfa, value)


def _mean(value: Any) -> float:
    return float(np.mean(list(value.values()) if isinstance(value, Mapping) else value))


def _checked_keys(content: Any, known: tuple[str, ...], place: str) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise InputError(f"{place}: expected lines such as `gain_dn_per_e: 0.25`.")
    if unknown := [str(key) for key in content if key not in known]:
        close = difflib.get_close_matches(unknown[0], known, 1, cutoff=0.4)
        hint = f" Is it {close[0]}?" if close else ""
        raise InputError(f"{place}: has no setting {unknown[0]!r}.{hint}")
    return {key: value for key, value in content.items() if value is not None}


def _settings(content: Any, place: str) -> Settings:
    settings: dict[str, Any] = {}
    for key, value in _checked_keys(content, LEVELS, place).items():
        positive = key in ("gain_dn_per_e", "white_dn")
        if isinstance(value, dict) and key != "white_dn":
            colours = _checked_keys(value, tuple(FILTERS), f"{place}, {key}")
            settings[key] = {c: _number(v, f"{place}, {key}", positive) for c, v in colours.items()}
        else:
            settings[key] = _number(value, f"{place}, {key}", positive)
    return settings


def _number(value: Any, place: str, positive: bool = False) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf or (positive and not number):
        found = "several" if isinstance(value, list | dict) else repr(value)
        raise InputError(f"{place}: expected a number{' above 0' * positive}, found {found}.")
    return number
