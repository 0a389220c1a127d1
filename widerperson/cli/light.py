"""The illumination studies. Each command imports torch only when it is called."""

import sys
from contextlib import redirect_stdout
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Context, Option, Typer

from rawlight import options
from rawlight.progress import printable
from rawlight.terminal import print_json
from widerperson.cli.commands import ModelCommand
from widerperson.cli.detectors import CfgOptions, Model, Overwrite, Precision
from widerperson.cli.options import AsJson, Images, Imports, PersonCategory, ProtocolName, Truth
from widerperson.cli.output import print_tables
from widerperson.data.formats.aodraw import OVERLAP_PX, SLICE_PX
from widerperson.errors import InputError
from widerperson.evaluation.intervals import DEFAULT_RESAMPLES

app = Typer(no_args_is_help=True, help="Find the light level at which a detector goes blind.")

GainMode = Enum("GainMode", {"fixed": "fixed", "adjusted": "adjusted", "paper": "paper"})
_STUDIES = dict(
    profile="Score the images as they are, by the light and the size of each person.",
    sweep="Darken people to each of many levels, and find how much light the detector needs.",
    validate="Test whether darkened people pass for real dark ones, in AP and in pixel noise.",
)
_CAMERA = ("f_number", "exposure_ms", "pixel_um")
_FACTORS = ("reflectance", "transmission", "efficiency")
_SWEEP = ("whole_image", "gain_mode", "levels", "protocol", "max_missed", *_CAMERA, *_FACTORS)
_ONLY = dict.fromkeys(_SWEEP, "sweep")
_ONLY["intervals"] = "profile"
_SENSOR, _DATA = "The sensor", "Reading the files"
IsoTable = Annotated[
    Path | None,
    Option(metavar="FILE.csv", help="A name and an ISO on each line.", rich_help_panel=_SENSOR),
]
Tags = Annotated[list[str] | None, Option(metavar="TAG", help="Repeatable.", rich_help_panel=_DATA)]


def _for_lux(meaning: str) -> Any:
    return Option(help=meaning, rich_help_panel="Lux, which needs the first three")


class _StudyCommand(ModelCommand):
    """The three studies share one function. Each has only its own of the options in `_ONLY`."""

    def get_params(self, ctx: Any) -> list[Any]:
        every = super().get_params(ctx)
        return [each for each in every if _ONLY.get(each.name or "", self.name) == self.name]


def study(
    context: Context,
    model: Model,
    truth: Truth,
    whole_image: Annotated[
        bool, Option("--whole-image", help="Darken each image to the level, and give the MR.")
    ] = False,
    gain_mode: Annotated[
        list[GainMode] | None,
        Option(help="Repeatable. Default: fixed, and with --max-missed adjusted too."),
    ] = None,
    levels: Annotated[
        str, Option(metavar="E,E,...|LOW:HIGH:COUNT", help="Mean electrons of a pixel.")
    ] = "1.93:6969:30",
    max_missed: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Find the lowest light at which no more people are missed."),
    ] = None,
    protocol: ProtocolName = None,
    intervals: Annotated[int, Option(help="How many to cut.")] = 10,
    limit: Annotated[
        int | None, Option(help="How many to use. Default: 500 people or pairs, or all the images.")
    ] = None,
    as_json: AsJson = False,
    config: Annotated[
        str | None, Option(help="Any mmdet config, for a checkpoint that is not from `train`.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="Default: val; for AODRaw, test_slices.")
    ] = None,
    min_score: Annotated[
        float | None,
        Option(help="The threshold for misses, false alarms and AP. Default: the model's, or 0.5."),
    ] = None,
    seed: Annotated[int, Option(help="Of the noise, the choices and the resamples.")] = 0,
    resamples: Annotated[int, Option(help="For the intervals.")] = DEFAULT_RESAMPLES,
    batch_size: Annotated[int | None, Option(help="Default: 8 on a GPU, 1 on a CPU.")] = None,
    precision: Annotated[
        Precision | None, Option(help="Default: full, which is the same on any card.")
    ] = None,
    cfg_options: CfgOptions = None,
    imports: Imports = None,
    work_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Default: a folder in work_dirs/light/.")
    ] = None,
    overwrite: Overwrite = False,
    f_number: Annotated[float | None, _for_lux("The lens's aperture: 2 for f/2.")] = None,
    exposure_ms: Annotated[float | None, _for_lux("The exposure time in the dark.")] = None,
    pixel_um: Annotated[float | None, _for_lux("The pixel pitch, in micrometres.")] = None,
    reflectance: Annotated[
        float | None, _for_lux("Of a person, or with --whole-image of the scene. Default: 0.18.")
    ] = None,
    transmission: Annotated[float | None, _for_lux("Of the lens. Default: 0.9.")] = None,
    efficiency: Annotated[
        float | None, _for_lux("Electrons per visible photon, after the filter. Default: 0.2.")
    ] = None,
    sensor: options.SensorFile = None,
    iso_table: IsoTable = None,
    iso: options.Iso = None,
    gain: options.Gain = None,
    max_gain: options.MaxGain = None,
    read_noise: options.ReadNoise = None,
    black: options.Black = None,
    white: options.White = None,
    cfa: options.Cfa = None,
    images: Images = None,
    photos: Annotated[
        bool, Option("--photos", help="Even if RAW files lie beside them.", rich_help_panel=_DATA)
    ] = False,
    pixel_levels: options.PixelLevels = None,
    tag: Tags = None,
    without_tag: Tags = None,
    person_category: PersonCategory = None,
) -> None:
    from widerperson.experiments import light
    from widerperson.experiments.configs import parse_options

    stated = dict(gain_dn_per_e=gain, read_noise_dn=read_noise, black_dn=black, white_dn=white)
    settings: dict[str, Any] = dict(
        sensor=options.camera(sensor, iso, cfa, max_gain_dn_per_e=max_gain, **stated),
        levels=options.parse_levels(pixel_levels),
        options=parse_options(cfg_options or []),
        precision=precision and precision.value,
        tags=tag or (),
        without_tags=without_tag or (),
    )
    settings |= dict(config=config, split=split, images=images, person_category=person_category)
    settings |= dict(iso_table=iso_table, photos=photos, limit=limit, batch_size=batch_size)
    settings |= dict(min_score=min_score, resamples=resamples, seed=seed)
    settings |= dict(work_dir=work_dir, overwrite=overwrite)
    result: light.Result
    with redirect_stdout(sys.stderr):
        if context.info_name == "profile":
            result = light.profile(model, truth, intervals=intervals, **settings)
        elif context.info_name == "validate":
            result = light.validate(model, truth, **settings)
        else:
            factors = _lux_factors(
                f_number, exposure_ms, pixel_um, reflectance, transmission, efficiency
            )
            result = light.sweep(
                model,
                truth,
                levels_e=_parsed_levels(levels),
                gain_modes=[mode.value for mode in gain_mode] if gain_mode else None,
                whole_image=whole_image,
                protocol=protocol,
                max_missed_percent=max_missed,
                optics=light.Optics(**factors) if factors else None,
                **settings,
            )
    if as_json:
        print_json(result.to_dict())
        return
    print_tables(*light.tables(result))
    if isinstance(result, light.Sweep):
        print("", *map(printable, light.answer(result)), sep="\n")


for name, purpose in _STUDIES.items():
    app.command(name, cls=_StudyCommand, help=purpose)(study)


@app.command("slice")
def slice_frames(
    root: Annotated[Path, Argument(help="AODRaw's folder, with images/ and annotations/.")],
    split: Annotated[str, Option(metavar="NAME")] = "test",
    size: Annotated[int, Option(help="A window's side, in px.")] = SLICE_PX,
    overlap: Annotated[int, Option(help="In px.")] = OVERLAP_PX,
    skip_empty: Annotated[
        bool, Option("--skip-empty/--keep-empty", help="Windows with no box, or only crowds.")
    ] = True,
) -> None:
    """Cut AODRaw's full RAW frames into its slices. Slices that exist are kept."""
    from widerperson.data.raw.slicing import slice_split

    made = slice_split(root, split, size_px=size, overlap_px=overlap, skip_empty=skip_empty)
    print(f"Wrote {made.written:,} of the {made.slices:,} slices that {made.annotations} lists.")


def _lux_factors(*values: float | None) -> dict[str, float]:
    """Those that are given. The camera's three come together, since none has a usual value."""
    named = zip((*_CAMERA, *_FACTORS), values, strict=True)
    given = {name: value for name, value in named if value is not None}
    if given and (lacking := [name for name in _CAMERA if name not in given]):
        spelled = " and ".join(f"--{name.replace('_', '-')}" for name in lacking)
        raise InputError(f"To estimate lux, give {spelled} too.")
    return given


def _parsed_levels(text: str) -> list[float]:
    """A list, or a geometric range.

    >>> _parsed_levels("2, 5,10"), _parsed_levels("1:100:3")
    ([2.0, 5.0, 10.0], [1.0, 10.0, 100.0])
    """
    try:
        if ":" not in text:
            return [float(level) for level in text.split(",")]
        low, high, count = text.split(":")
        if not (float(low) > 0 and float(high) > 0 and int(count) <= 10**6):
            raise ValueError
        return np.geomspace(float(low), float(high), int(count)).tolist()
    except ValueError:
        raise InputError(
            f"--levels {text}: expected electrons, as 2,5,20, or a geometric range, as 2:2000:10."
        ) from None
