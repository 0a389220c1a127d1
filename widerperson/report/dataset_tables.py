"""The paper's Tables I to IV and its class shares, with a column for each dataset."""

from collections.abc import Mapping, Sequence

from widerperson.analysis import Statistics
from widerperson.analysis.datasets import CROWD_SIZES, PAIR_IOUS
from widerperson.report.table import Cell, Table

_SHIFTED = (
    "In the WiderPerson paper's Table IV, this training set's column is shifted by a row: its 9.21 "
    "pairs for IoU > 0.3 are those of IoU > 0.2."
)


def dataset_tables(datasets: Mapping[str, Statistics], with_sum: bool = False) -> list[Table]:
    """`with_sum` is for the splits of one dataset."""
    labelled = {name: each for name, each in datasets.items() if each.labelled}
    others = [_classes(labelled), _density(labelled), _overlap(labelled)] if labelled else []
    return [_size(datasets, with_sum), *others]


def _size(datasets: Mapping[str, Statistics], with_sum: bool) -> Table:
    columns = [_size_column([each]) for each in datasets.values()]
    if with_sum:
        columns.append(_size_column(list(datasets.values())))
    headings = ["images", "persons", "ignore regions", "persons per image", "unique persons"]
    return Table(
        "size",
        "Size",
        ["", *datasets, *(["sum"] if with_sum else [])],
        list(zip(headings, *columns, strict=True)),
    )


def _size_column(splits: Sequence[Statistics]) -> list[Cell]:
    images = sum(each.images for each in splits)
    if not all(each.labelled for each in splits):
        return [images, None, None, None, None]
    persons = sum(each.persons for each in splits)
    unique = [each.unique_persons for each in splits]
    return [
        images,
        persons,
        sum(each.ignore_regions for each in splits),
        persons / images,
        None if None in unique else sum(filter(None, unique)),
    ]


def _classes(datasets: Mapping[str, Statistics]) -> Table:
    rows: list[list[Cell]] = [
        [name, label, count, 100 * count / each.persons if label in each.person_classes else None]
        for name, each in datasets.items()
        for label, count in each.classes.items()
    ]
    return Table(
        "classes",
        "Boxes of each class",
        ["dataset", "class", "boxes", "% of persons"],
        rows,
        "The classes with a share are those counted as persons.",
        decimals={"% of persons": 1},
    )


def _density(datasets: Mapping[str, Statistics]) -> Table:
    rows: list[list[Cell]] = [[f"≥ {size}"] for size in CROWD_SIZES]
    for each in datasets.values():
        for row, size in zip(rows, CROWD_SIZES, strict=True):
            images = each.images_with_at_least(size)
            row += [images, 100 * images / each.images]
    columns = ["persons", *(heading for name in datasets for heading in (name, "%"))]
    return Table("density", "Images by number of persons", columns, rows, decimals={"%": 1})


def _overlap(datasets: Mapping[str, Statistics]) -> Table:
    rows: list[list[Cell]] = [
        [f"> {iou}", *(int(each.pairs[row]) / each.images for each in datasets.values())]
        for row, iou in enumerate(PAIR_IOUS)
    ]
    note = _SHIFTED if any(map(_is_widerperson_training_set, datasets.values())) else ""
    return Table(
        "overlap", "Overlapping pairs of persons per image", ["IoU", *datasets], rows, note
    )


def _is_widerperson_training_set(dataset: Statistics) -> bool:
    """By the paper's counts, since anyone's dataset can have WiderPerson's format."""
    return (dataset.images, dataset.persons) == (8000, 236_073)
