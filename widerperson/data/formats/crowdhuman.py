"""CrowdHuman's `.odgt`: a JSON object on each line."""

import logging
from pathlib import Path

import numpy as np

from widerperson.data import names
from widerperson.data.annotations import Annotations, Image, Role, check_fullest_image
from widerperson.data.boxes import boxes_xywh_to_xyxy
from widerperson.data.parsing.records import Record, read_records, records
from widerperson.errors import InputError, some_of

log = logging.getLogger(__name__)

PERSON = 1


def read_crowdhuman(path: Path) -> Annotations:
    """The full-body boxes. Any tag but `person`, and `extra.ignore`, mark an ignore region."""
    images: list[Image] = []
    boxes: list[Record] = []
    image_index: list[int] = []
    unlabelled: list[Record] = []
    for line in read_records(path):
        if line.has("dtboxes") and not line.has("gtboxes"):
            raise InputError(f"{line.place}: holds detections. The truth comes first.")
        image_id = names.stem(line.image_id("ID"))
        listed = records(line.fields.get("gtboxes", []), f"{line.place}, gtboxes")
        if not line.has("gtboxes"):
            unlabelled.append(line)
        boxes += listed
        image_index += [len(images)] * len(listed)
        images.append(Image(image_id, f"{image_id}.jpg", folder="Images"))
    if unlabelled and boxes:  # in a held-out split, no line has them
        raise unlabelled[0].error("gtboxes", "a list")
    names.check_distinct([image.id for image in images], path)
    check_fullest_image(np.array(image_index, dtype=np.int64), images, path)

    tags = [box.text("tag").lower() for box in boxes]
    if unusual := sorted(set(tags) - {"person", "mask"}):
        log.warning("%s: boxes tagged %s are taken to be ignore regions.", path, some_of(unusual))
    class_by_tag = {tag: at for at, tag in enumerate(dict.fromkeys(["person", *tags]), PERSON)}
    class_ids = np.array([class_by_tag[tag] for tag in tags], dtype=np.int64)
    flagged = np.array([box.child("extra").flag("ignore") for box in boxes], dtype=bool)
    boxes_xywh = np.array([box.box_xywh("fbox") for box in boxes]).reshape(-1, 4)
    visibility = [box.visible_fraction("vbox", "fbox") if box.has("vbox") else 1.0 for box in boxes]
    return Annotations(
        format="crowdhuman",
        source=path,
        split=names.split_of(path),
        root=names.folder_with("Images", path),
        images=tuple(images),
        image_index=np.array(image_index, dtype=np.int64),
        boxes_xyxy=boxes_xywh_to_xyxy(boxes_xywh, lambda row: boxes[row].place),
        class_ids=class_ids,
        roles=np.where((class_ids == PERSON) & ~flagged, Role.PERSON, Role.IGNORE),
        visibility=np.array(visibility),
        class_names={number: tag for tag, number in class_by_tag.items()},
        person_class=PERSON,
        labelled=bool(boxes),
        lacks_visibility=not any(box.has("vbox") for box in boxes),
    )
