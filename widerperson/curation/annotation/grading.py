"""A newcomer's boxes against a reference set."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from widerperson.curation.annotation.sources import read_source
from widerperson.curation.annotation.store import Store, boxes_of
from widerperson.curation.database import checked_name
from widerperson.data import Floats, names
from widerperson.data.formats.widerperson import CLASS_NAMES
from widerperson.errors import InputError
from widerperson.evaluation.overlap import iou
from widerperson.files import StrPath
from widerperson.report import Cell, Table

MIN_IOU = 0.5


@dataclass(frozen=True)
class Grade:
    """Of one class of the reference; but `extra` goes by the class that was drawn."""

    reference: int
    found: int  # with the right class
    wrong_class: int
    missed: int
    extra: int
    mean_iou: float | None  # of those found


@dataclass(frozen=True)
class Grades:
    person: str
    images: int
    by_class: dict[str, Grade]  # and `all`

    def table(self) -> Table:
        rows: list[list[Cell]] = [
            [name, *vars(each).values()] for name, each in self.by_class.items()
        ]
        columns = ["class", "reference", "found", "wrong class", "missed", "extra", "mean IoU"]
        title = f"{self.person}, on {self.images:,} images of the reference"
        return Table("grades", title, columns, rows, f"Boxes pair up from an IoU of {MIN_IOU}.")


def grade(store: Store, person: str, reference: StrPath, split: str | None = None) -> Grades:
    """On the reference's images that the person alone has worked on."""
    items = [item for item in read_source(reference, split).items if item.boxes is not None]
    key = checked_name(person).casefold()
    with store.transaction() as db:
        query = """SELECT images.id, file FROM images JOIN edits ON image = images.id GROUP BY image
            HAVING count(DISTINCT person) = 1
            AND person = (SELECT name FROM people WHERE key = ?)"""
        own = {row["file"]: boxes_of(db, row["id"]) for row in db.execute(query, [key]).fetchall()}
    places = names.match(list(own), (), [item.file for item in items], store.path)
    pairs = [
        paired(np.reshape(list(boxes.values()), (-1, 5)), wanted)
        for boxes, at in zip(own.values(), places, strict=True)
        if at >= 0 and (wanted := items[at].boxes) is not None
    ]
    if not pairs:
        raise InputError(f"{store.path}: {person} has worked alone on no image of {reference}.")
    table = np.concatenate(pairs)
    groups = {name: [number] for number, name in CLASS_NAMES.items()} | {"all": list(CLASS_NAMES)}
    return Grades(
        person, len(pairs), {name: _grade(table, kinds) for name, kinds in groups.items()}
    )


def paired(drawn: Floats, reference: Floats) -> Floats:
    """Rows of the reference's class, the drawn class and the IoU; a class is 0 where there is none.

    Both are rows of `class x1 y1 x2 y2`. As many pair up as can, for the greatest sum of IoU.
    """
    overlaps = iou(reference[:, 1:], drawn[:, 1:])
    rows, columns = linear_sum_assignment(
        (overlaps >= MIN_IOU) * (len(drawn) + overlaps), maximize=True
    )
    is_pair = overlaps[rows, columns] >= MIN_IOU
    rows, columns = rows[is_pair], columns[is_pair]
    table = np.zeros((len(reference) + len(drawn) - len(rows), 3))
    table[: len(reference), 0] = reference[:, 0]
    table[rows, 1], table[rows, 2] = drawn[columns, 0], overlaps[rows, columns]
    table[len(reference) :, 1] = np.delete(drawn[:, 0], columns)
    return table


def _grade(table: Floats, classes: list[int]) -> Grade:
    wanted, given, overlaps = table[np.isin(table[:, 0], classes)].T
    found, missed = int((given == wanted).sum()), int((given == 0).sum())
    extra = int(((table[:, 0] == 0) & np.isin(table[:, 1], classes)).sum())
    mean = float(overlaps[given == wanted].mean()) if found else None
    return Grade(len(wanted), found, len(wanted) - found - missed, missed, extra, mean)
