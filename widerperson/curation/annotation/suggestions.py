"""A detector's boxes as suggestions, and what became of each.

A suggestion's fate is the id of the box that stands for it, or "dismissed". One with no fate is
still open. A fate outlasts its box, so a suggestion whose box was deleted is not offered again.
"""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from widerperson.curation.annotation.merging import is_in_photo
from widerperson.data import Floats
from widerperson.evaluation.overlap import iou

MAX_SUGGESTIONS = 1000  # in one image
_ASPECT = 0.41  # the width over the height of a pedestrian's box, as on the page
_REPEAT_IOU = 0.9  # two people in a crowd hardly ever overlap so much


@dataclass(frozen=True)
class Suggestion:
    id: str  # from its corners, so that it does not depend on the order of the file
    box_xyxy: list[float]
    score: float


def suggestions_from(rows: Floats, width: int, height: int) -> list[Suggestion]:
    """From rows of `x1 y1 x2 y2 score`: those that are in the photo, the best first.

    One that would give nearly the same pedestrian's box as a better one is a repeat, and left out.
    """
    found: dict[str, Suggestion] = {}
    for *corners, score in rows[np.argsort(-rows[:, 4], kind="stable")].tolist():
        x1, y1, x2, y2 = map(round, corners)
        if x1 < x2 and y1 < y2 and is_in_photo((0, x1, y1, x2, y2), width, height):
            name = f"s{x1}_{y1}_{x2}_{y2}"
            found.setdefault(name, Suggestion(name, corners, score))
    best = list(found.values())[:MAX_SUGGESTIONS]
    pedestrians = _as_pedestrians(np.reshape([each.box_xyxy for each in best], (-1, 4)))
    is_repeat = np.triu(iou(pedestrians, pedestrians) >= _REPEAT_IOU, 1).any(axis=0)
    return list(compress(best, ~is_repeat))


def recover_fates(db: sqlite3.Connection, suggested: Mapping[str, Floats]) -> None:
    """Find which suggestions were taken in format 1, which stored edits but no fates.

    A taken suggestion became a box with its top, its bottom and its middle, in whole pixels.
    `suggested` has the rows of each photo's file.
    """
    query = """SELECT edits.rowid, image, changes, file, width, height
        FROM edits JOIN images ON image = images.id WHERE NOT has_fates ORDER BY edits.rowid"""
    for edit, image, changes, file, width, height in db.execute(query).fetchall():
        if file not in suggested:
            continue
        new = {name: after for name, before, after in json.loads(changes) if after and not before}
        offered = suggestions_from(suggested[file], width, height) if new else []
        axes = _axes(np.reshape([each.box_xyxy for each in offered], (-1, 4)))
        for name, (_, *corners) in new.items():
            is_same = (np.abs(axes - _axes(np.array([corners]))) <= 0.5).all(axis=1)
            fates = [(image, offered[at].id, name) for at in np.flatnonzero(is_same)[:1]]
            db.executemany("INSERT OR IGNORE INTO fates VALUES (?, ?, ?)", fates)
        db.execute("UPDATE edits SET has_fates = 1 WHERE rowid = ?", [edit])


def _as_pedestrians(boxes_xyxy: Floats) -> Floats:
    """In whole pixels, with halves rounded up, as the page takes them."""
    middle, top, bottom = _axes(boxes_xyxy).T
    top, bottom = np.floor(top + 0.5), np.floor(bottom + 0.5)
    width = np.maximum(1, np.floor(_ASPECT * (bottom - top) + 0.5))
    left = np.floor(middle - width / 2 + 0.5)
    return np.column_stack([left, top, left + width, bottom])


def _axes(boxes_xyxy: Floats) -> Floats:
    """Rows of the middle's x, the top and the bottom."""
    return np.column_stack([boxes_xyxy[:, ::2].mean(axis=1), boxes_xyxy[:, 1::2]])
