"""Finding people in a video, of which only a few frames are ever held."""

import logging
from contextlib import closing
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import numpy as np

from widerperson.data.formats.mot.rows import format_frame
from widerperson.data.images.video import Video, video_writer
from widerperson.errors import InputError
from widerperson.experiments.detector import Detector
from widerperson.experiments.models.base import Found
from widerperson.outputs import Outputs
from widerperson.progress import track
from widerperson.report.pictures import drawn

log = logging.getLogger(__name__)


def boxes_file(annotated: Path) -> Path:
    return annotated.with_suffix(".txt")


def detect_in_video(
    detector: Detector, video: Video, annotated: Path, outputs: Outputs, min_score: float
) -> Found:
    """Write the annotated video and its `boxes_file`. Returns only the limits that it reached."""
    if detector.reads_files:
        raise InputError(f"{video.path}: this model has a loader of its own, and takes no video.")
    caps: set[str] = set()
    frames = people = 0
    with (
        outputs.writing(annotated) as new_video,
        outputs.writing(boxes_file(annotated)) as new_boxes,
        new_boxes.open("w", encoding="utf-8") as boxes,
        video_writer(new_video, video.rate) as add,
        closing(video.frames(detector.levels)) as decoded,  # type: ignore[type-var]
    ):
        results = detector.stream(decoded, attrgetter("rgb"))
        for frame, found in track(results, video.path.name, video.length):
            frames += 1
            people += int((found.people[:, 4] >= min_score).sum())
            caps.update(found.caps)
            boxes.write(format_frame(frames, found.people))
            add(replace(frame, rgb=np.asarray(drawn(frame.rgb, found.people, min_score))))
    log.info(
        f"{annotated}: {frames:,} frames, with {people / frames:.1f} people each on average. Their "
        f"boxes are in {boxes_file(annotated).name}."
    )
    return found._replace(people=np.empty((0, 5)), caps=sorted(caps))
