"""What the bootstrap draws: photos one by one, and a video's frames together."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from widerperson.data import Annotations, Floats, Ints, Role
from widerperson.data.sequences import find_sequences, frames_in_view

Kind = Literal["images", "sequences", "blocks"]
MIN_SEQUENCES = 2.5  # in effect; with fewer, they are cut into blocks
MAX_BLOCKS = 4  # of one sequence. On simulated video, eight held the true MR 81 times in 100.
NORMAL_975 = 1.959964


@dataclass(frozen=True, eq=False)
class Units:
    """The parts of a split that are taken to be independent."""

    kind: Kind
    index: Ints  # for each image, its unit, from 0
    weights: Floats  # for each image, how much of the data it is

    @classmethod
    def of(cls, truth: Annotations) -> "Units":
        """Slices go with their frame. Sequences stay whole if there are three or more."""
        people = truth.image_index[truth.roles == Role.PERSON]
        weights = np.bincount(people, minlength=len(truth.images)).astype(np.float64) + 1
        index, sequences = truth.origin_index(), find_sequences(truth)
        if not sequences:
            return cls("images", index, weights)
        for frames in sequences:
            index[frames] = index.max() + 1
        if (whole := cls("sequences", _renumbered(index), weights)).effective >= MIN_SEQUENCES:
            return whole
        for frames in sequences:
            count = int(np.clip(len(frames) / frames_in_view(truth, frames), 1, MAX_BLOCKS))
            index[frames] = index.max() + 1 + np.arange(len(frames)) * count // len(frames)
        return cls("blocks", _renumbered(index), weights)

    def among(self, images: Ints) -> "Units":
        """For these images, which may repeat and then count equally."""
        return Units(self.kind, _renumbered(self.index[images]), np.ones(len(images)))

    @property
    def count(self) -> int:
        return int(self.index.max()) + 1

    @property
    def is_one_video(self) -> bool:
        """And too short for two blocks, which leaves nothing to resample."""
        return self.kind != "images" and self.count == 1

    @property
    def effective(self) -> float:
        """How many units of equal size would say as much (Kish)."""
        sizes = np.bincount(self.index, self.weights)
        return float(sizes.sum() ** 2 / (sizes**2).sum())

    @property
    def degrees_of_freedom(self) -> float:
        return max(1.0, self.effective - 1)

    def standard_error(self, resampled: Floats) -> float:
        """The bootstrap's own is too small with few units, as a variance divided by n is."""
        return float(resampled.std() * (1 + 1 / self.degrees_of_freedom) ** 0.5)

    def margin(self, resampled: Floats) -> float:
        """Half of the 95% interval, by Student's t."""
        from scipy.special import stdtrit  # slow to import

        return float(stdtrit(self.degrees_of_freedom, 0.975)) * self.standard_error(resampled)

    @property
    def widening(self) -> float:
        """By how much to stretch resamples so that their percentiles agree with `margin`."""
        return 1.0 if self.kind == "images" else self.margin(np.array([-1.0, 1.0])) / NORMAL_975

    def describe(self) -> str:
        if self.kind == "images":
            return "the images"
        return f"{self.count:,} {'sequences' if self.kind == 'sequences' else 'blocks of frames'}"

    def warnings(self) -> list[str]:
        if self.is_one_video:
            return [
                "The images are frames of one video, with the same people throughout. That is "
                "one observation, so there is no interval."
            ]
        if self.kind != "blocks":
            return []
        return [
            f"The images are mostly frames of one or two videos, resampled in {self.count:,} "
            "blocks. The intervals hold for more of this footage, and say nothing of other scenes."
        ]


def _renumbered(index: Ints) -> Ints:
    return np.unique(index, return_inverse=True)[1]
