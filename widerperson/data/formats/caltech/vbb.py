"""The original annotations: a MATLAB file for each video, `setNN/VNNN.vbb`."""

from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data.boxes import boxes_xywh_to_xyxy, visible_fraction
from widerperson.data.formats.caltech import layout
from widerperson.data.formats.caltech.layout import AnnotatedFrame, Video
from widerperson.data.parsing.matlab import matlab_variables

_MAX_TRACKS = 10**6  # in one video


def video_of(path: Path) -> Video | None:
    return Video.at(path.parent.name, path.stem) if path.suffix.lower() == ".vbb" else None


def read_vbb(path: Path) -> list[AnnotatedFrame]:
    """The frames of the video that its split uses."""
    video = video_of(path)
    assert video
    step = layout.STEP_BY_SPLIT[video.split]
    with matlab_variables(path, "a Caltech .vbb") as variables:
        content = variables["A"][0, 0]
        labels = [str(label.item()) if label.size else "" for label in content["objLbl"].flat]
        objects = content["objLists"].ravel()
        return [
            _frame(video, number, objects[number].ravel(), labels, f"{path}, frame {number}")
            for number in range(step - 1, len(objects), step)
        ]


def _frame(
    video: Video, number: int, objects: Any, labels: list[str], place: str
) -> AnnotatedFrame:
    tracks = np.array([each["id"].item() for each in objects], dtype=np.int64)
    whole, visible = (
        np.array([each[field] for each in objects], dtype=np.float64).reshape(len(tracks), 4)
        for field in ("pos", "posv")
    )
    class_ids = layout.class_ids([labels[track - 1] for track in tracks], lambda _: place)
    return AnnotatedFrame(
        video,
        number,
        boxes_xyxy=boxes_xywh_to_xyxy(whole, lambda _: place),
        class_ids=class_ids,
        roles=layout.roles(class_ids),
        visibility=np.where(visible.any(axis=1), visible_fraction(visible, whole), np.inf),
        track_ids=(1000 * video.set + video.number) * _MAX_TRACKS + tracks,
    )
