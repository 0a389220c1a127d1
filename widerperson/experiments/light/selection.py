"""Choosing the images and the people to darken, and real dark partners for them."""

from collections.abc import Sequence

import numpy as np

from widerperson.data import Annotations, Bools, Floats, Ints, Role, areas_px2
from widerperson.data.formats import aodraw
from widerperson.errors import InputError, some_of

SHAPE_QUANTILES = (0.1, 0.9)
_FORBIDDEN = 1e9  # far above any sum of real costs, so as few are used as can be


def with_tags(truth: Annotations, tags: Sequence[str], without: Sequence[str]) -> Annotations:
    """The images that have all of `tags` and none of `without`."""
    wanted, unwanted = ({each} if isinstance(each, str) else set(each) for each in (tags, without))
    known = {tag for image in truth.images for tag in image.tags}
    keep = np.array([wanted <= set(i.tags) and not unwanted & set(i.tags) for i in truth.images])
    if not keep.any() or unwanted - known - {aodraw.PORTRAIT}:
        listed = some_of(sorted(known), shown=10) or "none"
        raise InputError(
            f"{truth.source}: those tags leave no image, or are unknown. It has {listed}."
        )
    return truth if keep.all() else truth.of_images(keep)


def has_usual_shape(boxes_xyxy: Floats) -> Bools:
    """Whether height over width lies between its 10% and 90% quantiles, both included.

    That leaves out people whom a slice's border has cut. A box with no area is never usual.
    """
    has_area = areas_px2(boxes_xyxy) > 0
    if not has_area.any():
        return has_area
    widths, heights = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).T
    # Rounded, or boxes of one shape would pass or fail by their place in the image.
    aspects = np.round(heights / np.where(has_area, widths, 1), 9)
    low, high = np.quantile(aspects[has_area], SHAPE_QUANTILES)
    return has_area & (low <= aspects) & (aspects <= high)


def candidates(truth: Annotations) -> Ints:
    """The rows of the people of usual shape."""
    people = np.flatnonzero(truth.roles == Role.PERSON)
    return people[has_usual_shape(truth.boxes_xyxy[people])]


def brightest(rows: Ints, electrons: Floats, count: int) -> Ints:
    """Up to `count` of `rows`, the brightest first and the earlier on a tie. All have some light.

    >>> brightest(np.array([0, 1, 3, 4]), np.array([5, 9, 99, 9, -1.0]), 9).tolist()
    [1, 3, 0]
    """
    lit = rows[electrons[rows] > 0]
    return lit[np.argsort(-electrons[lit], kind="stable")[:count]]


def disjoint_parts(frames: Ints, parts: int, rng: np.random.Generator) -> list[Ints]:
    """Positions in `frames`, shuffled and dealt so that no frame is in two parts.

    Each frame goes whole to the part that is smallest so far.
    """
    sizes, part_of = np.zeros(parts, dtype=np.int64), {}
    numbers, counts = np.unique(frames, return_counts=True)
    for at in rng.permutation(len(numbers)):
        part_of[numbers[at]] = smallest = sizes.argmin()
        sizes[smallest] += counts[at]
    dealt = np.array([part_of[frame] for frame in frames])
    return [rng.permutation(np.flatnonzero(dealt == part)) for part in range(parts)]


def pair(
    source_areas: Floats, source_e: Floats, partner_areas: Floats, partner_e: Floats
) -> tuple[Ints, Ints]:
    """The positions of sources and of their partners, for the least sum of |log area ratio|.

    A partner has some light, and no more than its source. A source with none left is left out.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    allowed = (partner_e > 0) & (partner_e <= source_e[:, None])
    costs = np.where(allowed, np.abs(np.log(source_areas[:, None] / partner_areas)), _FORBIDDEN)
    sources, partners = linear_sum_assignment(costs)
    kept = allowed[sources, partners]
    return sources[kept], partners[kept]
