"""What a calibration gives: for each ISO, the measured points and the sensor that fits them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawlight.errors import InputError
from rawlight.frame import Frame, filters_of
from rawlight.paths import StrPath, new_file
from rawlight.profile import Profile

Floats = NDArray[np.float64]
PLOT_SUFFIXES = (".png", ".pdf", ".svg")


@dataclass(frozen=True, eq=False)
class TransferCurve:
    """`variance = gain * signal + read_noise**2`, where the signal is above black."""

    gain_dn_per_e: float
    read_noise_dn: float
    black_dn: Mapping[str, float]  # by filter; monochrome has the one filter W
    white_dn: int | None
    signals_dn: Floats = field(default_factory=lambda: np.zeros(0), repr=False)
    variances_dn2: Floats = field(default_factory=lambda: np.zeros(0), repr=False)
    used: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool), repr=False)
    is_rough: bool = False  # its frames broke what photon transfer assumes

    def settings(self) -> dict[str, Any]:
        """As a sensor file has them."""
        black = {name: round(level, 3) for name, level in self.black_dn.items()}
        settings = dict(
            gain_dn_per_e=float(f"{self.gain_dn_per_e:.6g}"),
            read_noise_dn=float(f"{self.read_noise_dn:.6g}"),
            black_dn=black if len({*black.values()}) > 1 else next(iter(black.values())),
        )
        return settings | ({"white_dn": self.white_dn} if self.white_dn else {})

    def to_dict(self) -> dict[str, Any]:
        return dict(
            gain_dn_per_e=self.gain_dn_per_e,
            read_noise_dn=self.read_noise_dn,
            read_noise_e=self.read_noise_dn / self.gain_dn_per_e,
            black_dn=float(np.mean(list(self.black_dn.values()))),
            white_dn=self.white_dn,
            points=len(self.used),
            points_used=int(self.used.sum()),
        )


@dataclass(frozen=True)
class Calibration:
    by_iso: Mapping[float | None, TransferCurve]  # None for frames that state no ISO
    quality: str  # "measured" or "rough"

    def __post_init__(self) -> None:
        if not self.by_iso:
            raise InputError("Give at least one frame.")
        if None in self.by_iso and len(self.by_iso) > 1:
            raise InputError("Some frames state an ISO and some do not. Calibrate them apart.")

    def profile(self) -> Profile:
        """Frames that state an ISO give a table, so that the gain is never used at another."""
        table = {iso: curve.settings() for iso, curve in self.by_iso.items() if iso}
        settings = {} if table else self.by_iso[None].settings()
        return Profile(settings, table, quality=self.quality)

    def to_dict(self) -> dict[str, Any]:
        """With one ISO, its figures are at the top; with several, they are under `by_iso`."""
        rows = [{"iso": iso} | curve.to_dict() for iso, curve in self.sorted()]
        return {"quality": self.quality} | (rows[0] if len(rows) == 1 else {"by_iso": rows})

    def sorted(self) -> list[tuple[float | None, TransferCurve]]:
        return sorted(self.by_iso.items(), key=lambda item: item[0] or 0)

    def plot(self, path: StrPath, overwrite: bool = False) -> None:
        """The photon transfer curve. Points that the fit leaves out are hollow."""
        from matplotlib.figure import Figure  # slow to import

        check_plot_suffix(file := Path(path).expanduser())
        axes = (figure := Figure((5, 3.6), layout="constrained")).add_subplot()
        for at, (iso, curve) in enumerate(self.sorted()):
            x, y, used, colour = curve.signals_dn, curve.variances_dn2, curve.used, f"C{at}"
            ends = np.array([0, x[used].max() if used.any() else curve.white_dn or 1])
            label = f"{curve.gain_dn_per_e:.4g} DN/e, read noise {curve.read_noise_dn:.3g} DN"
            line = curve.gain_dn_per_e * ends + curve.read_noise_dn**2
            axes.plot(ends, line, color=colour, label=f"ISO {iso:g}: {label}" if iso else label)
            axes.plot(x[used], y[used], "o", color=colour, markersize=4)
            axes.plot(x[~used], y[~used], "o", color=colour, markersize=4, markerfacecolor="white")
        title = "Photon transfer" if self.quality == "measured" else "Rough estimate"
        axes.set(xlabel="mean above black (DN)", ylabel="variance (DN²)", title=title)
        axes.grid(color="0.9")
        axes.legend(fontsize=8)
        with new_file(file, overwrite) as temporary:
            figure.savefig(temporary, format=file.suffix[1:].lower(), dpi=200)


def check_plot_suffix(path: Path) -> None:
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"{path}: a plot's name must end in {', '.join(PLOT_SUFFIXES)}.")


def of_one_camera(frames: Iterable[Frame]) -> Iterator[Frame]:
    """`frames`, until one is from another camera than the first."""
    first: dict[tuple[object, ...], str] = {}
    for frame in frames:
        first.setdefault((frame.camera, frame.cfa and filters_of(frame.cfa)), frame.source)
        if len(first) > 1:
            raise InputError(
                f"{' and '.join(first.values())}: are from two cameras. Calibrate each alone."
            )
        yield frame


def planes(frame: Frame) -> Iterator[tuple[str, tuple[slice, slice]]]:
    """For each pixel of the colour tile: its filter, and where its like are in the mosaic."""
    for row, letters in enumerate(cfa := frame.cfa or ("W",)):
        for column, name in enumerate(letters):
            yield name, (slice(row, None, len(cfa)), slice(column, None, len(letters)))
