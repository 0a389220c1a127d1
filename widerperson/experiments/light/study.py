"""What the three studies share: their circumstances, their raw results and their error bars."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from widerperson.data import Annotations, Floats, Ints
from widerperson.evaluation.bootstrap import draw_images, percentile_interval
from widerperson.evaluation.result import VERSIONS
from widerperson.evaluation.units import Units

MIN_FRAMES = 100  # a bootstrap over fewer gives intervals that are too narrow
SIMULATION = 2  # 1 demosaiced every image bilinearly, even a photo


class Caveat(str, Enum):
    """What must stay with a study's figures. Each of rawlight's `Doubt`s has one of its name."""

    TRAINING_IMAGES = "The detector was trained on these images, so the figures flatter it."
    EARLIER = (
        "These detections were stored by an earlier release, whose simulation blurred the sRGB "
        "images. Give --overwrite to measure again."
    )
    SIMULATED = "Simulated from sRGB."
    ROUGH = "The sensor's figures are rough, and so are the electrons."
    ILLUSTRATIVE = "The sensor's figures are illustrative, and so are the electrons."
    READ_NOISE = "The read noise is a rough estimate."
    NO_COLOUR = "The files have no colour data, so the detector sees them with no white balance."

    __str__ = str.__str__


@dataclass(frozen=True, eq=False)
class Study:
    truth: Annotations
    detector: str
    sensor: str
    caveats: Sequence[Caveat]
    min_score: float
    resamples: int
    seed: int
    precision: str | None = None  # that the detector ran in; None for a function
    images_in_split: int | None = None  # of which `truth` may hold only some; None for all
    images_with_tags: int | None = None  # those that were asked for, before any sample was drawn
    sample_units: Units | None = None  # found before sampling, whose gaps would hide a video
    simulation: int = SIMULATION

    @property
    def warnings(self) -> list[Caveat]:
        """The caveats that void the result, and do not merely qualify it."""
        return [each for each in self.caveats if each in (Caveat.TRAINING_IMAGES, Caveat.EARLIER)]

    @property
    def caveat(self) -> str:
        return " ".join(self.caveats)

    def resampler(self, images: Ints) -> "Resampler":
        """Over the frames that these images are, or are slices of; for video, over sequences."""
        units = self.sample_units or Units.of(self.truth)
        return Resampler(units.among(images), self.resamples, self.seed)

    def to_dict(self) -> dict[str, Any]:
        own = {
            key: value for key, value in vars(self).items() if key not in ("truth", "sample_units")
        }
        return (
            VERSIONS | own | dict(images=len(self.truth.images), truth_sha256=self.truth.sha256())
        )


@dataclass(frozen=True, eq=False)
class Resampler:
    """The same resamples at every call, so that the figures from two calls are paired."""

    units: Units
    resamples: int
    seed: int

    @property
    def groups(self) -> Ints:
        """For each image or person, its frame, sequence or block."""
        return self.units.index

    @cached_property
    def _draws(self) -> list[Ints]:
        count, rng = self.units.count, np.random.default_rng(self.seed)
        return [np.ones((1, count), dtype=np.int64), *draw_images(count, self.resamples, rng)]

    def __call__(self, figure: Callable[[Ints], Floats], most: float = 1) -> Floats:
        """`figure`, from 0 to `most`, of how often each group is drawn.

        The first row is that of the data as it is. For one short video, the others are NaN.
        """
        rows = np.concatenate([figure(draws) for draws in self._draws])
        if self.units.is_one_video:
            rows[1:] = np.nan
        elif self.units.kind != "images":
            rows[1:] = (rows[0] + self.units.widening * (rows[1:] - rows[0])).clip(0, most)
        return rows

    def warnings(self) -> list[str]:
        if self.units.kind != "images":
            return self.units.warnings()
        if self.units.count < MIN_FRAMES:
            return [f"With fewer than {MIN_FRAMES} images, the intervals may be too narrow."]
        return []


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. Each is None where it is undefined."""

    value: float | None
    low: float | None
    high: float | None

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        return self.low, self.high

    @classmethod
    def of(cls, values: Floats) -> "Estimate":
        """From a `Resampler`'s rows, of which those that are NaN are left out."""
        resampled = values[1:][~np.isnan(values[1:])]
        if np.isnan(values[0]):
            return cls(None, None, None)
        if not len(resampled):
            return cls(float(values[0]), None, None)
        return cls(float(values[0]), *percentile_interval(resampled))


Scores = Mapping[str, Estimate]  # in percent, by measure


def estimates(measures: Sequence[str], fractions: Floats) -> Scores:
    """From a `Resampler`'s rows, with a column for each measure."""
    return {name: Estimate.of(100 * each) for name, each in zip(measures, fractions.T, strict=True)}


def as_dicts(scores: Scores) -> dict[str, dict[str, float | None]]:
    return {name: asdict(estimate) for name, estimate in scores.items()}
