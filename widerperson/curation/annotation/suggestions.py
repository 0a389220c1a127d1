"""A detector's boxes as suggestions, and what became of each.

A suggestion's fate is the id of the box that stands for it, or "dismissed". One with no fate is
still open. A fate outlasts its box, so a suggestion whose box was deleted is not offered again.
"""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

import numpy as np

from widerperson.curation.annotation.merging import is_in_photo
from widerperson.data import Floats

MAX_SUGGESTIONS = 1000  # in one image
_REPEAT_HEIGHTS = 0.025  # which is an IoU near 0.9, and two people hardly ever overlap so much


def suggestions_from(rows: Floats, width: int, height: int) -> list[dict[str, Any]]:
    """From rows of `x1 y1 x2 y2 score`: those that are in the photo, the best first.

    One whose head, feet and middle are nearly those of a better one would give the same
    pedestrian's box, and is left out. An id comes from the corners, whatever the file's order.
    """
    found = []
    for *corners, score in rows[np.argsort(-rows[:, 4], kind="stable")].tolist():
        x1, y1, x2, y2 = map(round, corners)
        if x1 < x2 and y1 < y2 and is_in_photo((0, x1, y1, x2, y2), width, height):
            found.append(dict(id=f"s{x1}_{y1}_{x2}_{y2}", box_xyxy=corners, score=score))
    axes = _axes([each["box_xyxy"] for each in found[:MAX_SUGGESTIONS]])
    near_px = np.maximum(1, _REPEAT_HEIGHTS * (axes[:, 2] - axes[:, 1]))
    is_near = np.abs(axes[:, None] - axes).max(axis=2) <= near_px
    return [found[at] for at in np.flatnonzero(~np.triu(is_near, 1).any(axis=0))]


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
        axes = _axes([each["box_xyxy"] for each in offered])
        for name, (_, *corners) in new.items():
            is_same = (np.abs(axes - _axes([corners])) <= 0.5).all(axis=1)
            fates = [(image, offered[at]["id"], name) for at in np.flatnonzero(is_same)[:1]]
            db.executemany("INSERT OR IGNORE INTO fates VALUES (?, ?, ?)", fates)
        db.execute("UPDATE edits SET has_fates = 1 WHERE rowid = ?", [edit])


def _axes(boxes_xyxy: list[list[float]]) -> Floats:
    """Rows of the middle's x, the top and the bottom."""
    x1, y1, x2, y2 = np.reshape(boxes_xyxy, (-1, 4)).T
    return np.column_stack([(x1 + x2) / 2, y1, y2])
