"""The command-line options that describe a camera."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rawlight.errors import InputError

if TYPE_CHECKING:
    from rawlight.jobs import Camera

_PANEL = "The sensor"
SensorFile = Annotated[
    Path | None,
    Option(
        metavar="FILE.yaml", help="From `rawlight calibrate`, or `generic`.", rich_help_panel=_PANEL
    ),
]
Gain = Annotated[float | None, Option(metavar="DN_PER_E", rich_help_panel=_PANEL)]
MaxGain = Annotated[
    float | None, Option(metavar="DN_PER_E", help="For an adjusted gain.", rich_help_panel=_PANEL)
]
ReadNoise = Annotated[float | None, Option(metavar="DN", rich_help_panel=_PANEL)]
Black = Annotated[float | None, Option(metavar="DN", min=0, rich_help_panel=_PANEL)]
White = Annotated[int | None, Option(metavar="DN", min=1, max=65535, rich_help_panel=_PANEL)]
Iso = Annotated[int | None, Option(min=1, help="If the file has none.", rich_help_panel=_PANEL)]
Cfa = Annotated[
    str | None,
    Option(
        metavar="RGGB|mono", help="The pattern of a PNG, TIFF or array.", rich_help_panel=_PANEL
    ),
]
PixelLevels = Annotated[
    str | None,
    Option("--pixel-levels", metavar="BLACK,WHITE", help="Of images of over 8 bits, as 0,4095."),
]
Seed = Annotated[int, Option(min=0, help="The same seed and input give the same noise.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what this command wrote before.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def parse_levels(text: str | None) -> tuple[float, float] | None:
    """From `PixelLevels`."""
    if text is None:
        return None
    try:
        black, white = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--pixel-levels {text}: expected black and white, as 0,4095.") from None
    return black, white


def camera(
    sensor: Path | None, iso: int | None, cfa: str | None, **stated: float | None
) -> "Camera":
    from rawlight import Profile, jobs  # slow to import

    return jobs.Camera(Profile.read(sensor) if sensor else Profile(), stated, iso, cfa)
