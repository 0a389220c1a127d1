"""The original annotations: a MATLAB file for each video, `setNN/VNNN.vbb`."""

from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data.boxes import Floats, boxes_xywh_to_xyxy, visible_fraction
from widerperson.data.formats.caltech import layout
from widerperson.data.formats.caltech.layout import Tables, Video
from widerperson.data.parsing.matlab import matlab_variables

_MAX_TRACKS = 10**6  # in one video


def video_of(path: Path) -> Video | None:
    return Video.at(path.parent.name, path.stem) if path.suffix.lower() == ".vbb" else None


def read_vbb(path: Path) -> Tables:
    """The frames of the video that its split uses."""
    video = video_of(path)
    assert video
    step = layout.STEP_BY_SPLIT[video.split]
    with matlab_variables(path, "a Caltech .vbb") as variables:
        content = variables["A"][0, 0]
        labels = [str(label.item()) if label.size else "" for label in content["objLbl"].flat]
        objects = content["objLists"].ravel()
        return {
            (video, at): _table(video, objects[at].ravel(), labels, f"{path}, frame {at}")
            for at in range(step - 1, len(objects), step)
        }


def _table(video: Video, objects: Any, labels: list[str], place: str) -> Floats:
    tracks = np.array([each["id"].item() for each in objects], dtype=np.int64)
    whole, visible = (
        np.array([each[field] for each in objects], dtype=np.float64).reshape(len(tracks), 4)
        for field in ("pos", "posv")
    )
    class_ids = layout.class_ids([labels[track - 1] for track in tracks], lambda _: place)
    boxes_xyxy = boxes_xywh_to_xyxy(whole, lambda _: place)
    visibility = np.where(visible.any(axis=1), visible_fraction(visible, whole), np.inf)
    track_ids = (1000 * video.set + video.number) * _MAX_TRACKS + tracks
    seen = layout.visible_boxes(whole, visible, np.array([each["occl"].item() for each in objects]))
    flags = np.zeros(len(tracks))
    return np.column_stack([boxes_xyxy, class_ids, visibility, flags, track_ids, seen])
