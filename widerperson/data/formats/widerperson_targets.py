"""The release's `widerperson_val_info.mat`, which lists the targets of each subset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data import limits, names
from widerperson.data.annotations import Image, TargetList
from widerperson.data.boxes import Ints
from widerperson.data.parsing.text import check_size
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

    check_size(path.stat().st_size, limits.MAX_MATLAB_BYTES, path)
    try:
        with h5py.File(path) as mat:
            listed_ids = ["".join(map(chr, cell.tolist())) for cell in _cells(mat, "file_list")]
            cells = {subset: _cells(mat, f"{subset}_gt_list") for subset in SUBSETS}
    except (OSError, AttributeError, KeyError, ValueError, TypeError) as error:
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
    lists, counts = {}, np.array(row_counts)
    places, starts = [position[names.key(image.id)] for image in images], counts.cumsum() - counts
    for subset in SUBSETS:
        rows_from_1 = [cells[subset][at] for at in places]
        per_image, rows = np.array(list(map(len, rows_from_1))), np.concatenate(rows_from_1) - 1
        is_target = np.zeros(counts.sum(), dtype=bool)
        is_in_file = (rows >= 0) & (rows < counts.repeat(per_image))
        is_target[(starts.repeat(per_image) + rows)[is_in_file]] = True
        lists[subset] = TargetList(is_target, per_image)
    return lists


def _cells(mat: Any, variable: str) -> list[Ints]:
    """A cell array of whole numbers. MATLAB stores an empty cell as its dimensions, with a flag."""
    from h5py import h5a, h5r, h5s, h5t  # its plain interface is slow for 4,000 small cells

    cells = []
    for reference in mat[variable][()].flat:
        cell = h5r.dereference(reference, mat.id)
        is_empty = h5a.exists(cell, b"MATLAB_empty")
        cells.append(
            np.empty(0 if is_empty else cell.get_space().get_simple_extent_npoints(), np.int64)
        )
        if not is_empty:
            cell.read(h5s.ALL, h5s.ALL, cells[-1], mtype=h5t.NATIVE_INT64)
    return cells
