"""Reading annotations and detections, in whichever registered format they are."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from widerperson.data import account, splits
from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.data.formats.registry import (
    Format,
    ReadOptions,
    by_priority,
    format_named,
    origin_of,
)
from widerperson.data.images import image_exists, placing
from widerperson.data.mistakes import check_annotations
from widerperson.data.searching import OWN_FORMAT, find_split
from widerperson.data.splits import dataset_name
from widerperson.errors import InputError
from widerperson.files import StrPath

log = logging.getLogger(__name__)

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz")


def read_annotations(
    path: StrPath,
    split: str | None = None,
    person_category: str | None = None,
    images: StrPath | None = None,
    prefer_new_annotations: bool = False,
) -> Annotations:
    """Read one split of a dataset, as in `read_annotations("data/WiderPerson", "train")`.

    It logs an account of what was read.

    Args:
        path: the dataset's folder, or the annotation file of one split.
        split: by default `val`; for Caltech `test`, and for AODRaw `test_slices`.
        person_category: the class of people, if it has an unusual name.
        images: the folder of images, where they do not lie with the annotations.
        prefer_new_annotations: of a Caltech folder with both kinds, read the new. Otherwise such a
            folder is refused.
    """
    source, elsewhere = existing(path), existing(images) if images else None
    options = ReadOptions(split, person_category, elsewhere, prefer_new_annotations)
    truth = _read_folder(source, options) if source.is_dir() else _read_file(source, options)
    check_annotations(truth)
    if truth.split == "test" and not len(truth.roles):  # held out, with files that say 0
        truth = replace(truth, labelled=False)
    truth = _with_images_in(elsewhere, truth) if elsewhere else truth
    account.of_annotations(truth).tell(f"{truth.source} ({truth.split})")
    return replace(truth, name=dataset_name(source))


def read_detections(
    path: StrPath, truth: Annotations | None = None, category_id: int | None = None
) -> Detections:
    """Read a detector's output, as in `read_detections("submission.zip")`.

    Args:
        path: COCO results, `dtboxes`, or a folder or zip of text files, in the format of
            WiderPerson, Caltech, YOLO or MOTChallenge.
        truth: says which category is people, and which of Caltech's frames are scored.
        category_id: the category of people, where the truth does not say.
    """
    source = existing(path)
    for each in by_priority():
        if each.is_detections(source):
            found = each.read_detections(source, truth, category_id)
            if not isinstance(found, Detections):
                raise InputError(f"{source}: the {each.name} format must return Detections.")
            account.warn(found.notes, source)
            return replace(found, source=str(source))
    raise InputError(
        f"{source}: expected a .json of COCO results or of CrowdHuman's dtboxes, or a folder or "
        f".zip of text files from WiderPerson, Caltech, YOLO or MOTChallenge. {OWN_FORMAT}"
    )


def existing(path: StrPath) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{path}: no such file or folder.")
    return found


def _read_folder(folder: Path, options: ReadOptions) -> Annotations:
    name, reader, file = find_split(folder, options.split)
    options = replace(options, split=name)
    truth = _read_with(reader, file, options)
    # A release wins over a JSON beside it, which has lost some of what the protocols need.
    if (origin := origin_of(truth)) is not reader and name in (own := origin.guess_splits(folder)):
        truth = origin.read_annotations(own[name], options)
    beside = folder / f"{name}.json"
    if beside.is_file() and truth.source.suffix not in (".json", ".txt"):
        log.warning(f"{folder}: reading {truth.source}. To read {beside.name} instead, give it.")
    return replace(truth, split=name)


def _read_file(file: Path, options: ReadOptions) -> Annotations:
    if not (reader := next((each for each in by_priority() if each.is_annotations(file)), None)):
        advice = "Unpack it first." if file.suffix.lower() in _ARCHIVES else OWN_FORMAT
        raise InputError(
            f"{file}: expected a dataset's folder, a COCO or Label Studio .json, a YOLO .yaml, a "
            "CVAT .xml, a CityPersons .mat, a Caltech .vbb, a CrowdHuman .odgt, or a list of ids "
            f"beside WiderPerson's Annotations/. {advice}"
        )
    truth, split = _read_with(reader, file, options), options.split
    own = splits.usual_name(truth.split)
    if splits.has_no_purpose(own) and splits.is_usual(folder := file.absolute().parent.name):
        own = splits.usual_name(folder)
    is_any = split in splits.USUAL and splits.has_no_purpose(own)
    if split and split not in file.stem and splits.usual_name(split) != own and not is_any:
        raise InputError(f"{file}: is one split. To read {split!r}, give the dataset's folder.")
    return replace(truth, split=own)


def _read_with(reader: Format, path: Path, options: ReadOptions) -> Annotations:
    truth = reader.read_annotations(path, options)
    names = ("image_index", "class_ids", "roles", "visibility")
    if not isinstance(truth, Annotations) or any(
        getattr(getattr(truth, name), "shape", None) != truth.boxes_xyxy.shape[:1] for name in names
    ):
        raise InputError(
            f"{path}: the {reader.name} format must return Annotations whose columns are arrays "
            "with a value for each box. `Annotations.from_images` makes those."
        )
    return truth


def _with_images_in(folder: Path, truth: Annotations) -> Annotations:
    """`folder` may be the dataset's own, or one inside it such as `Images` or `leftImg8bit/val`."""
    inside = Path(os.path.normpath(folder.absolute()))

    def has_images(option: Annotations) -> bool:
        paths = (option.image_path(image) for image in option.images)
        is_inside = Path(os.path.normpath(next(paths).absolute())).is_relative_to(inside)
        return is_inside and any(map(image_exists, map(option.image_path, option.images)))

    options = format_named(truth.format).with_images_under(truth, [folder, *inside.parents[:2]])
    if found := next(filter(has_images, [truth, *options]), None) or placing.under(truth, [folder]):
        return found
    raise InputError(
        f"{folder}: holds no image of {truth.source}. Expected, for example, "
        f"{options[0].image_path(options[0].images[0])}."
    )
