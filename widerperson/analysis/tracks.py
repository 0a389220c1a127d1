"""Which boxes in the frames of a video show the same person or thing."""

from collections.abc import Sequence

import numpy as np

from widerperson.data import Floats, Ints
from widerperson.data.agreement import offsets
from widerperson.data.boxes import group_rows

_MAX_GAP = 10  # frames for which a track waits, as its person may be hidden or undetected
_MAX_SHIFT = 1.0  # of any edge, in the box's own widths or heights


def follow(videos: Sequence[Sequence[int]], image_index: Ints, boxes_xyxy: Floats) -> Ints:
    """Number the boxes so that those of one track have the same number.

    `videos` lists each one's images in order of time. A box continues the nearest recent track that
    no nearer box of its frame has taken. In a photo, every box is a track of its own. This is for
    choosing examples, and no score rests on it.

    >>> boxes = np.array([[0, 0, 10, 30], [50, 0, 60, 30], [54, 0, 64, 30], [3, 0, 13, 30.0]])
    >>> follow([[0, 1]], np.array([0, 0, 1, 1]), boxes).tolist()
    [0, 1, 1, 0]
    """
    tracks = np.arange(len(image_index))
    if not videos:
        return tracks
    by_image = group_rows(image_index, 1 + max(image_index.max(initial=0), *map(max, videos)))
    for frames in videos:
        latest: dict[int, tuple[int, int]] = {}  # by track: its last time, and its row then
        for time, rows in enumerate(by_image[image] for image in frames):
            latest = {track: seen for track, seen in latest.items() if time - seen[0] <= _MAX_GAP}
            before = np.array([row for _, row in latest.values()], dtype=np.int64)
            for new, old in _nearest_pairs(offsets(boxes_xyxy[rows], boxes_xyxy[before])):
                tracks[rows[new]] = tracks[before[old]]
            latest |= {int(tracks[row]): (time, row) for row in rows}
    return tracks


def _nearest_pairs(shifts: Floats) -> list[tuple[int, int]]:
    """Rows and columns, each used once at most, from the smallest shift up."""
    pairs: dict[int, int] = {}
    rows, columns = np.nonzero(shifts <= _MAX_SHIFT)
    for at in np.argsort(shifts[rows, columns], kind="stable"):
        if rows[at] not in pairs and columns[at] not in pairs.values():
            pairs[int(rows[at])] = int(columns[at])
    return list(pairs.items())
