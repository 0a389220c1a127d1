"""Making a split from boxes with named classes, as labelling tools save them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from widerperson.data import classes, names, splits
from widerperson.data.annotations import Annotations, Image
from widerperson.data.boxes import Notes, around_turned, check_boxes
from widerperson.data.formats.registry import ReadOptions


class Box(NamedTuple):
    label: str
    xyxy: Sequence[float]
    place: str  # for messages
    is_ignored: bool = False  # such as Pascal VOC's `difficult`
    degrees: float = 0  # by which it is turned about its centre


def split_from(
    format: str,
    source: Path,
    options: ReadOptions,
    images: Sequence[tuple[Image, Sequence[Box]]],
    notes: Notes,
    labels: Sequence[str] = (),
) -> Annotations:
    """Classes count from 0: first `labels`, and then any others in alphabetical order.

    The images lie in the folder of `source`. A split with no box at all is unlabelled.
    """
    listed, boxes = tuple(image for image, _ in images), [box for _, own in images for box in own]
    names.check_distinct([image.id for image in listed], source)
    image_index = np.repeat(np.arange(len(listed)), [len(own) for _, own in images])
    boxes_xyxy = np.array([box.xyxy for box in boxes], dtype=np.float64).reshape(-1, 4)
    check_boxes(boxes_xyxy, lambda row: boxes[row].place)

    used = sorted({box.label for box in boxes})
    every = [*labels, *used] or [options.person_category or "person"]
    spellings = {name.casefold(): name for name in reversed(every)}  # `Person` is `person`
    class_names = dict(enumerate([*labels, *sorted(set(spellings.values()).difference(labels))]))
    number_of = {name.casefold(): number for number, name in reversed(class_names.items())}
    class_ids = np.array([number_of[box.label.casefold()] for box in boxes], dtype=np.int64)
    is_ignored = np.array([box.is_ignored for box in boxes], dtype=bool)
    person = classes.person_class(class_names, class_ids, options.person_category, source)
    return Annotations(
        format=format,
        source=source,
        split=options.split or splits.WHOLE,
        root=source if source.is_dir() else source.parent,
        images=listed,
        image_index=image_index,
        boxes_xyxy=around_turned(boxes_xyxy, np.array([box.degrees for box in boxes])),
        class_ids=class_ids,
        roles=classes.roles(class_names, class_ids, person, np.zeros_like(is_ignored), is_ignored),
        visibility=np.ones(len(boxes)),
        class_names=class_names,
        person_class=person,
        labelled=bool(boxes),
        is_crowd=is_ignored | classes.are_regions(class_names, class_ids),
        lacks_visibility=True,
        notes=notes,
    )
