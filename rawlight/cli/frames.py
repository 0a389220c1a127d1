"""The commands that read and write frames."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from typer import Argument, Option

from rawlight import developing, folders, io, jobs, options
from rawlight.boxes import mean_electrons, share_from
from rawlight.darkening import VARIANTS
from rawlight.errors import InputError, WriteError
from rawlight.frame import Frame, parse_pattern
from rawlight.io.pictures import read_photo, write_photo
from rawlight.outputs import Outputs
from rawlight.paths import claimed
from rawlight.progress import Progress
from rawlight.terminal import show

log = logging.getLogger(__name__)

Source = Annotated[Path, Argument(metavar="IN", help="Camera RAW, 16-bit PNG or TIFF, or .npy.")]
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_NOTICEABLE = 0.001  # of the pixels


def info(file: Source, as_json: options.AsJson = False) -> None:
    """Show what a file says of its frame."""
    frame = io.read(file)
    keys = ("black_dn", "white_dn", "iso", "gain_dn_per_e", "read_noise_dn", "orientation")
    fields = dict(shape=frame.mosaic_dn.shape, cfa=frame.cfa_name)
    fields |= {key: getattr(frame, key) for key in (*keys, "crop_xywh", "camera", "history")}
    if not as_json:
        fields |= dict(cfa=frame.cfa or "none", crop_xywh=frame.crop_xywh or "none")
    show(fields, as_json)


def darken(
    source: Annotated[Path, Argument(metavar="IN", help="A frame, or a folder of frames.")],
    dest: Annotated[Path, Argument(metavar="OUT", help="A .dng, .png, .tif or .npy, or a folder.")],
    factor: Annotated[float | None, Option(help="The share of the light to keep.")] = None,
    electrons: Annotated[
        float | None, Option(help="Or the mean that a pixel is left with.")
    ] = None,
    gain_mode: Annotated[
        str, Option(metavar="MODE", help="fixed; adjusted, as a camera would; or paper.")
    ] = "fixed",
    target_iso: Annotated[
        int | None, Option(min=1, help="Or record at this ISO of the sensor's table.")
    ] = None,
    variant: Annotated[str, Option(metavar="NAME", help=", ".join(VARIANTS))] = "noise-aware",
    upright: Annotated[
        bool, Option("--upright", help="Crop and turn the mosaic as the camera's JPEG is.")
    ] = False,
    suffix: Annotated[
        str | None, Option("--format", metavar="dng|png|tif|npy", help="For a folder.")
    ] = None,
    seed: options.Seed = 0,
    sensor: options.SensorFile = None,
    gain: options.Gain = None,
    max_gain: options.MaxGain = None,
    read_noise: options.ReadNoise = None,
    black: options.Black = None,
    white: options.White = None,
    iso: options.Iso = None,
    cfa: options.Cfa = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Write the frame that the sensor would have recorded in less light."""
    darkening = jobs.Darkening(factor, electrons, gain_mode, target_iso, variant, seed)
    stated = dict(gain_dn_per_e=gain, read_noise_dn=read_noise, black_dn=black, white_dn=white)
    camera = options.camera(sensor, iso, cfa, max_gain_dn_per_e=max_gain, **stated)
    outputs = folders.destinations(source, dest, suffix and f".{suffix.lower().lstrip('.')}")
    record = Outputs(dest if source.is_dir() else dest.parent, "darken")
    record.check(outputs.values(), overwrite)

    def darken_file(file: Path) -> dict[str, Any]:
        frame = camera.read(file)
        darker, figures = darkening.apply(frame.upright() if upright else frame, camera)
        io.write(darker, outputs[file], overwrite)
        record.adopt([outputs[file]])
        _warn(file, figures)
        return dict(file=str(outputs[file])) | figures

    if not source.is_dir():
        show(darken_file(source), as_json)
        return
    done, failed = [], []
    for file in Progress.track(outputs, "Darkening", len(outputs)):
        try:
            done.append(darken_file(file))
        except (InputError, OSError) as error:  # one bad file must not cost the rest of a long job
            log.error("%s", error)
            failed.append(dict(file=str(file), error=str(error)))
            if isinstance(error, WriteError):  # the rest would fail likewise
                log.error("Stopped with %d of the %d files written.", len(done), len(outputs))
                break
    show(
        dict(files=done, failed=failed) if as_json else dict(written=len(done), failed=len(failed)),
        as_json,
    )
    raise typer.Exit(1 if failed else 0)


def _warn(file: Path, figures: dict[str, Any]) -> None:
    for doubt in figures.pop("doubts"):
        log.warning("%s: %s.", file, doubt)
    for key, what in (
        ("saturated_before", "were saturated, and come out too dark"),
        ("saturated_after", "are saturated in the result"),
        ("at_zero_after", "are cut off at 0 DN in the result, which raises its mean"),
    ):
        if figures[key] >= _NOTICEABLE:
            log.warning("%s: %.1f%% of the pixels %s.", file, 100 * figures[key], what)


def develop(
    source: Source,
    dest: Annotated[Path, Argument(metavar="OUT", help="A .png or .jpg.")],
    exposure: Annotated[float, Option(help="Multiplies the light, to see into the dark.")] = 1,
    sensor: options.SensorFile = None,
    black: options.Black = None,
    white: options.White = None,
    iso: options.Iso = None,
    cfa: options.Cfa = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a frame as an upright sRGB picture, with no automatic exposure or denoising."""
    if dest.suffix.lower() not in _PICTURE_SUFFIXES:
        raise InputError(f"{dest}: a picture's name must end in .png or .jpg.")
    camera = options.camera(sensor, iso, cfa, black_dn=black, white_dn=white)
    with claimed("develop", [dest], overwrite, source):
        rgb = developing.develop(camera.with_levels(camera.read(source).upright()), exposure)
        write_photo(rgb.round().astype(np.uint8), dest)


def unprocess(
    source: Annotated[Path, Argument(metavar="IN", help="An sRGB photo.")],
    dest: Annotated[Path, Argument(metavar="OUT", help="A .dng, .png, .tif or .npy.")],
    exposure: Annotated[
        float | None, Option(help="Default: 1, at which white is the sensor's full scale.")
    ] = None,
    electrons: Annotated[float | None, Option(help="Or the mean that a pixel gets.")] = None,
    seed: options.Seed = 0,
    sensor: options.SensorFile = None,
    gain: options.Gain = None,
    read_noise: options.ReadNoise = None,
    black: options.Black = None,
    white: options.White = None,
    iso: options.Iso = None,
    cfa: Annotated[str, Option(help="The colour pattern.")] = "RGGB",
    pixel_levels: options.PixelLevels = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Simulate the mosaic that a sensor would record of a photo."""
    if exposure is not None and electrons is not None:
        raise InputError("Give --exposure or --electrons, not both.")
    io.check_suffix(dest)
    rgb, pattern = read_photo(source, options.parse_levels(pixel_levels)), parse_pattern(cfa)
    stated = dict(gain_dn_per_e=gain, read_noise_dn=read_noise, black_dn=black, white_dn=white)
    camera = options.camera(sensor, iso, None, **stated)
    blank = Frame(None, pattern, iso=iso, source="The sensor")
    model = camera.profile.sensor_for(blank, **stated)
    if electrons is not None:
        exposure = developing.exposure_for(rgb, model, electrons, pattern)
    exposure = 1 if exposure is None else exposure
    frame = developing.unprocess(rgb, model, seed=seed, exposure=exposure, cfa=pattern)
    history = (*frame.history, *(doubt.value for doubt in camera.doubts(blank)))
    with claimed("unprocess", [dest], overwrite, source):
        io.write(replace(frame, iso=iso, history=history), dest, overwrite)
    figures = dict(
        file=str(dest),
        exposure=exposure,
        electrons=float(mean_electrons(frame.mosaic_dn, model)[0]),
        saturated=float(share_from(frame.mosaic_dn, model.white_dn)[0]),
        history=history,
    )
    show(figures, as_json)
