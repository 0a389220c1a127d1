"""CityPersons' `anno_train.mat` and `anno_val.mat`, and where Cityscapes keeps their images."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from widerperson.data import names, splits
from widerperson.data.annotations import Annotations, Image, Role
from widerperson.data.boxes import (
    boxes_xywh_to_xyxy,
    index_of_tables,
    refuse_rows,
    visible_fraction,
)
from widerperson.data.detections import Detections
from widerperson.data.formats.coco_results import coco_ids, write_coco_results
from widerperson.data.formats.registry import Format, ReadOptions, Truth, register_format
from widerperson.data.parsing.matlab import matlab_variables
from widerperson.errors import InputError

IGNORE_REGION, PEDESTRIAN, RIDER, SITTING = 0, 1, 2, 3
CLASS_NAMES = {
    PEDESTRIAN: "pedestrian",
    RIDER: "rider",
    SITTING: "sitting person",
    4: "other person",
    5: "people group",
    IGNORE_REGION: "ignore region",
}
IMAGES, SIZE_WH = "leftImg8bit", (2048, 1024)
_IMAGE_NAME = re.compile(r"[a-z-]+_\d+_\d+_leftImg8bit\.png")
_SPLIT_BY_CITY = {  # the other 18 are in train
    **dict.fromkeys(["frankfurt", "lindau", "munster"], "val"),
    **dict.fromkeys(["berlin", "bielefeld", "bonn", "leverkusen", "mainz", "munich"], "test"),
}
_COLUMNS = 10  # class, x y w h, instance, and x y w h of the visible part


@register_format
class CityPersons(Format):
    name = protocol = "citypersons"
    patterns = ("anno_*.mat",)
    detections_file = "detections.json"
    priority = 30
    has_numeric_ids = has_category_ids = True

    def is_annotations(self, file: Path) -> bool:
        return file.suffix.lower() == ".mat"

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        """Image ids count from 1 in the file's order, as the official `val_gt.json` has them."""
        with matlab_variables(path, "CityPersons' annotations, such as anno_val.mat") as variables:
            [cells] = variables.values()
            file_names = [str(cell["im_name"].item().item()) for cell in cells.flat]
            # Cast first: the arrays are 8 or 16 bits wide, and an area would overflow them.
            stored = [cell["bbs"].item().astype(np.float64) for cell in cells.flat]
            tables = [rows.reshape(len(rows), _COLUMNS) for rows in stored]
            table = np.concatenate(tables)
        images = tuple(placed(Image(at + 1, name, SIZE_WH)) for at, name in enumerate(file_names))
        names.check_distinct(file_names, path)
        image_index = index_of_tables(tables)

        def place(row: int) -> str:
            return f"{path}, image {file_names[image_index[row]]}"

        is_unknown = ~np.isin(table[:, 0], list(CLASS_NAMES))
        refuse_rows(is_unknown, place, "the class is {}; expected 0 to 5", table[:, 0])
        class_ids = table[:, 0].astype(np.int64)
        visible = visible_fraction(table[:, 6:], table[:, 1:5])  # to 12 digits, as in val_gt.json
        return Annotations(
            format="citypersons",
            source=path,
            split=splits.of_file(path),
            root=names.folder_with(IMAGES, path),
            images=images,
            image_index=image_index,
            boxes_xyxy=boxes_xywh_to_xyxy(table[:, 1:5], place),
            class_ids=class_ids,
            roles=np.where(class_ids == PEDESTRIAN, Role.PERSON, Role.IGNORE),
            visibility=np.array([float(f"{fraction:.12g}") for fraction in visible]),
            class_names=CLASS_NAMES,
            person_class=PEDESTRIAN,
            visible_xyxy=boxes_xywh_to_xyxy(table[:, 6:], place),
        )

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        ids = coco_ids(truth) if truth else detections.image_ids
        if not all(str(name).isdecimal() for name in ids):
            raise InputError(
                f"{detections.source}: CityPersons numbers its images, and these go by name. Give "
                "its annotations with --truth."
            )
        write_coco_results(detections, path, truth)


def is_cityscapes(images: Sequence[Image]) -> bool:
    """Whether these are Cityscapes' file names, with no folder."""
    return all(_IMAGE_NAME.fullmatch(image.file_name) for image in images)


def placed(image: Image) -> Image:
    city = image.file_name.partition("_")[0]
    return replace(image, folder=f"{IMAGES}/{_SPLIT_BY_CITY.get(city, 'train')}/{city}")
