"""MR on resamples of a split's images, from matches that were made once.

An image drawn twice counts twice, so a resample only reweights the ranked outcomes.
"""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from widerperson.data import Floats, Ints
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import FALSE_POSITIVE

_BLOCK = 50  # resamples worked on at once, which bounds memory


def draw_images(images: int, resamples: int, rng: "np.random.Generator") -> Iterator[Ints]:
    """Blocks of shape (resamples, images): how often each is drawn, with replacement."""
    for done in range(0, resamples, _BLOCK):
        yield rng.multinomial(images, np.full(images, 1 / images), min(_BLOCK, resamples - done))


def percentile_interval(resampled: Floats) -> tuple[float, float]:
    """The middle 95%."""
    return tuple(np.percentile(resampled, [2.5, 97.5]).tolist())


def why_no_interval(miss_rate: float, resampled: Floats) -> str | None:
    """Why these resamples of an MR say nothing of its uncertainty, if they do not.

    No resample can miss a target that was found, and one miss rate of 0 makes the MR 0.
    """
    if miss_rate == 0:
        return "every target is found at one of the nine points, which alone makes the MR 0"
    low, high = percentile_interval(resampled)
    return "its resamples all give the same MR" if math.isclose(low, high) else None


class ResampledMissRate:
    """One subset's MR as a function of how often each image is drawn.

    The curve keeps the score thresholds that it has on the whole split.
    """

    def __init__(self, matches: Matches, subset: str) -> None:
        found = matches.found[subset]
        self._true_ranks = np.flatnonzero(found >= 0)
        self._false_ranks = np.flatnonzero(found == FALSE_POSITIVE)
        self._image_index, self._cuts = matches.image_index, np.append(0, matches.cuts)
        self._targets_per_image = matches.targets[subset].per_image
        self._references = np.array(matches.rules.reference_fppi)
        self._side: Literal["left", "right"] = "left" if matches.rules.reads_ahead else "right"

    def __call__(self, draws: Ints) -> Floats:
        """MR as a fraction for each row of `draws`; NaN for one that holds no target."""
        # The first false positive past each reference ends the curve at the last cut before it.
        stops = np.append(self._false_ranks, len(self._image_index))[self._false_within(draws)]
        accepted = self._cuts[np.searchsorted(self._cuts, stops, side="right") - 1]
        found = self._found_among(np.searchsorted(self._true_ranks, accepted), draws)
        with np.errstate(divide="ignore", invalid="ignore"):
            miss_rates = 1 - found / (draws @ self._targets_per_image)[:, None]
            return np.exp(np.log(miss_rates).mean(axis=1))

    def _found_among(self, counts: Ints, draws: Ints) -> Ints:
        """How often the first `counts` true positives are drawn, (resamples, references).

        At one reference the resamples' counts are close, and only between them is a sum running.
        """
        images, found = self._image_index[self._true_ranks], np.empty_like(counts)
        per_image, done = np.zeros(draws.shape[1], dtype=np.int64), 0
        for at in np.argsort(least := counts.min(axis=0)):
            per_image += np.bincount(images[done : least[at]], minlength=len(per_image))
            done = least[at]
            between = draws.take(images[done : counts[:, at].max()], axis=1)
            sums = np.column_stack([draws @ per_image, between]).cumsum(axis=1)
            found[:, at] = sums[np.arange(len(draws)), counts[:, at] - done]
        return found

    def _false_within(self, draws: Ints) -> Ints:
        """How many of the false positives fit under each reference, (resamples, references)."""
        images = draws.sum(axis=1, keepdims=True)
        count = 2 * draws.shape[1]  # most are far past the last reference, and need no summing
        while True:
            fppi = draws[:, self._image_index[self._false_ranks[:count]]].cumsum(axis=1) / images
            if count >= len(self._false_ranks) or (fppi[:, -1] > self._references[-1]).all():
                return np.array(
                    [np.searchsorted(row, self._references, self._side) for row in fppi]
                )
            count *= 4
