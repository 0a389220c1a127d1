"""The release's `widerperson_val_info.mat`, which lists the targets of each subset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data import names
from widerperson.data.model import Image, Ints, TargetList
from widerperson.errors import InputError, some_of

SUBSETS = ("easy", "medium", "hard")


def read_target_lists(
    path: Path, images: Sequence[Image], row_counts: Sequence[int]
) -> dict[str, TargetList]:
    """The lists for `images`, whose annotation files have `row_counts` rows.

    A listed row that the file lacks counts as a target that cannot be found, as in the official
    code. The release has such rows in image 007774.
    """
    import h5py  # slow to import, and needed for this file alone

    try:
        with h5py.File(path) as mat:
            listed_ids = ["".join(map(chr, cell)) for cell in _cells(mat, "file_list")]
            cells = {subset: _cells(mat, f"{subset}_gt_list") for subset in SUBSETS}
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{path}: not the release's MATLAB 7.3 file of targets ({error}). Restore it, or "
            "remove it to choose targets by height."
        ) from None

    position = {names.key(name): at for at, name in enumerate(listed_ids)}
    if unlisted := [image.id for image in images if names.key(image.id) not in position]:
        raise InputError(
            f"{path}: has no targets for {some_of(unlisted)}. Give a split of your own another "
            "name, and its targets are chosen by height."
        )
    lists = {}
    for subset in SUBSETS:
        rows_from_1 = [cells[subset][position[names.key(image.id)]] for image in images]
        masks = [
            np.isin(np.arange(1, count + 1), rows)
            for rows, count in zip(rows_from_1, row_counts, strict=True)
        ]
        lists[subset] = TargetList(np.concatenate(masks), np.array(list(map(len, rows_from_1))))
    return lists


def _cells(mat: Any, variable: str) -> list[Ints]:
    cells = (mat[reference] for reference in mat[variable][()].ravel())
    # MATLAB stores an empty array as its dimensions, with a flag.
    return [
        np.array([] if "MATLAB_empty" in cell.attrs else cell[()], dtype=np.int64).ravel()
        for cell in cells
    ]
