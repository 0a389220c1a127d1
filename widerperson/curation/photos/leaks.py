"""How much of one split of a dataset is also in another."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

_USUAL_ORDER = ("train", "val", "test")


@dataclass(frozen=True)
class Leak:
    split: str
    images: int  # all that the split has
    copied: int  # of those, the ones with a copy in the other split
    other_split: str


def split_sizes(splits: Iterable[str]) -> dict[str, int]:
    """From each image's split. Those that a model sees first come first."""

    def place(name: str) -> tuple[int, str]:
        usual = (at for at, start in enumerate(_USUAL_ORDER) if name.startswith(start))
        return next(usual, len(_USUAL_ORDER)), name

    sizes = Counter(splits)
    return {name: sizes[name] for name in sorted(sizes, key=place)}


def find_leaks(images: Sequence[tuple[str, int | None]]) -> list[Leak]:
    """From each image's split and group of copies. Of two splits, the later is the one counted.

    >>> find_leaks([("train", 1), ("train", None), ("val", 1), ("val", 1), ("val", None)])
    [Leak(split='val', images=3, copied=2, other_split='train')]
    """
    sizes, leaks = split_sizes(split for split, _ in images), []
    for earlier, later in combinations(sizes, 2):
        seen = {group for split, group in images if split == earlier and group is not None}
        if copied := sum(split == later and group in seen for split, group in images):
            leaks.append(Leak(later, sizes[later], copied, earlier))
    return leaks


def describe(leaks: Sequence[Leak], unchecked: Sequence[str] = ()) -> list[str]:
    """A sentence for each, after those that are `unchecked`; or one that says all is well."""
    found = [
        f"{leak.copied:,} of the {leak.images:,} images in {leak.split} "
        f"({100 * leak.copied / leak.images:.3g}%) {'has' if leak.copied == 1 else 'have'} "
        f"a copy in {leak.other_split}."
        for leak in leaks
    ]
    return [*unchecked, *found] or ["No image was found to have a copy in another split."]
