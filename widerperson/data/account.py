"""The account of what was read: the same counts, and the same doubts, for every format."""

import logging
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import Ints, Notes
from widerperson.data.detections import Detections
from widerperson.data.formats.registry import origin_of

log = logging.getLogger(__name__)

_USUAL_EMPTY_SHARE = 0.1  # of a dataset's images, which show nobody on purpose
_LONG_RUN, _LONG_RUN_SHARE = 5, 0.25  # of images in a row with no detection
_MIN_EQUAL_SCORES = 20


@dataclass(frozen=True)
class Account:
    """What a file held. Each of its notes with a count above 0 is a warning."""

    counts: Mapping[str, int]
    notes: Notes

    def warnings(self) -> dict[str, int]:
        return {text.replace("{}", f"{n:,}", 1): int(n) for text, n in self.notes.items() if n}

    def to_dict(self) -> dict[str, Any]:
        notes = [{"count": count, "text": text} for text, count in self.warnings().items()]
        return {**self.counts, "notes": notes}

    def tell(self, source: object, already_told: Container[str] = ()) -> None:
        """On standard error: one line of the counts that are not 0, and then the warnings."""
        counts = ", ".join(f"{n:,} {name}" for name, n in self.counts.items() if n)
        log.info("Read %s: %s.", source, counts.replace("_", " ").replace(" percent", "%"))
        warn({text: n for text, n in self.notes.items() if text not in already_told}, source)


def warn(notes: Notes, source: object) -> None:
    for warning in Account({}, notes).warnings():
        log.warning("%s: %s", source, warning)


def of_annotations(truth: Annotations) -> Account:
    images = len(truth.images)
    if not truth.labelled:
        return Account({"images": images, "images_not_labelled": images}, truth.notes)
    people, ignored, others = np.bincount(truth.roles, minlength=len(Role)).tolist()
    empty = images - int(np.count_nonzero(np.bincount(truth.image_index)))
    counts = {
        "images": images,
        "images_with_no_box": empty,
        "people": people,
        "ignored_boxes": ignored,
        "percent_ignored": round(100 * ignored / max(1, people + ignored)),
        "other_objects": others,
        "boxes_past_the_edge": int(truth.leave_their_image(truth.boxes_xyxy).sum()),
    }
    if (origin := origin_of(truth)).name == origin.protocol:
        return Account(counts, truth.notes)  # a benchmark is labelled in full, and ignores much
    doubts = {
        f"{{}} of {images:,} images have no box, and count as showing nobody. Remove any that "
        "were never labelled.": empty if empty > _USUAL_EMPTY_SHARE * images else 0,
        f"{{}} boxes are ignored, and only {people:,} are people to find. Did a tool flag people "
        "as iscrowd, ignore or difficult?": ignored if ignored > people else 0,
    }
    return Account(counts, {**truth.notes, **doubts})


def of_detections(
    found: Detections, truth: Annotations, image_index: Ints, missing: int
) -> Account:
    """`image_index` is into the images of `truth`, of which `found` does not mention `missing`."""
    images, scores = len(truth.images), found.scores
    with_some = np.flatnonzero(np.bincount(image_index))
    run = int(np.diff(with_some, prepend=-1, append=images).max()) - 1
    counts = {
        "images": images,
        "detections": len(scores),
        "images_with_no_detection": images - len(with_some),
        "of_those_in_a_row": run,
    }
    if not len(scores):
        return Account(counts, found.notes)
    is_long = run >= max(_LONG_RUN, _LONG_RUN_SHARE * images)
    are_equal = len(scores) >= min(_MIN_EQUAL_SCORES, images + 1) and scores.min() == scores.max()
    doubts = {
        f"{{}} of {images:,} images are not in the detections, and count as having none.": missing,
        f"{{}} of {images:,} images in a row have no detection, so all their people count as "
        "missed. Was the detector run on only a part of them?": run if is_long else 0,
        f"All {{}} scores are {scores[0]:g}, as some trackers write them. The MR needs scores that "
        "rank the detections, so it means little here.": len(scores) if are_equal else 0,
    }
    return Account(counts, {**found.notes, **doubts})
