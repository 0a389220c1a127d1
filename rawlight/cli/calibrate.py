"""The command that measures a sensor."""

import logging
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rawlight import calibration, options
from rawlight.calibration.curve import check_plot_suffix
from rawlight.errors import InputError
from rawlight.folders import frames_in
from rawlight.frame import Frame
from rawlight.paths import claimed
from rawlight.progress import Progress
from rawlight.terminal import show

log = logging.getLogger(__name__)

Method = Enum("Method", {"pairs": "pairs", "image": "image", "profile": "profile"})


def calibrate(
    frames: Annotated[
        list[Path], Argument(help="Two frames of each exposure in turn, or folders in name order.")
    ],
    dark: Annotated[
        list[Path] | None, Option(metavar="FRAME", help="With the lens covered; twice for a pair.")
    ] = None,
    method: Annotated[
        Method,
        Option(help="Photon transfer on pairs; roughly, from any images; or DNGs' NoiseProfile."),
    ] = Method.pairs,
    out: Annotated[Path | None, Option(metavar="SENSOR.yaml", help="Write a sensor file.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="A .png, .pdf or .svg.")] = None,
    black: options.Black = None,
    white: options.White = None,
    cfa: options.Cfa = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Measure a sensor's gain, read noise and black level, at each ISO among the frames."""
    lit, darks = (
        [file for path in given for file in (frames_in(path) if path.is_dir() else [path])]
        for given in (frames, dark or [])
    )
    if method == Method.pairs and not darks:
        raise InputError(
            "Photon transfer needs two frames with the lens covered: --dark A --dark B. For a "
            "rough estimate from ordinary frames, give --method image."
        )
    if darks and (method != Method.pairs or black is not None):
        raise InputError("--dark is for --method pairs, which measures the black level itself.")
    if plot:
        check_plot_suffix(plot)
    camera = options.camera(None, None, cfa, black_dn=black, white_dn=white)

    def read(files: list[Path]) -> Iterator[Frame]:
        tracked = Progress.track(files, "Reading", len(files))
        return (camera.with_levels(camera.read(file)) for file in tracked)

    with claimed("calibrate", list(filter(None, (out, plot))), overwrite, *lit, *darks):
        if method == Method.pairs:
            lit = [file for file in lit if not any(file.resolve() == d.resolve() for d in darks)]
            found = calibration.from_pairs(read(lit), read(darks))
        elif method == Method.image:
            found = calibration.from_images(read(lit))
            log.warning("This estimate is rough, and so are any electrons that come from it.")
        else:
            found = calibration.from_noise_profiles(read(lit))
        if out:
            found.profile().write(out, overwrite)
        if plot:
            found.plot(plot, overwrite)
    if any(curve.white_dn is None for curve in found.by_iso.values()):
        log.warning("The white level is unknown, as no pair saturates. Give --white.")
    fields = found.to_dict()
    rows = [fields] if as_json or "by_iso" not in fields else fields["by_iso"]
    for at, row in enumerate(rows):
        print(end="\n" if at else "")
        show({"quality": found.quality} | row, as_json)
