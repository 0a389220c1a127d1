"""Reading annotations and detections, in whichever registered format they are."""

import logging
from dataclasses import replace
from pathlib import Path

from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.data.formats.registry import (
    Format,
    ReadOptions,
    by_priority,
    format_named,
    origin_of,
)
from widerperson.data.images import image_exists
from widerperson.data.mistakes import check_annotations
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath

log = logging.getLogger(__name__)

Splits = dict[str, tuple[Format, Path]]
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz")
_OWN_FORMAT = "A format of your own must recognise it, and be registered by an --import."


def read_annotations(
    path: StrPath,
    split: str | None = None,
    person_category: str | None = None,
    images: StrPath | None = None,
    prefer_new_annotations: bool = False,
) -> Annotations:
    """Read one split of a dataset, as in `read_annotations("data/WiderPerson", "train")`.

    Args:
        path: the dataset's folder, or the annotation file of one split.
        split: by default `val`; for Caltech `test`, and for AODRaw `test_slices`.
        person_category: the COCO category of people, if it has an unusual name.
        images: the folder of images, where they do not lie with the annotations.
        prefer_new_annotations: of a Caltech folder with both kinds, read the new. Otherwise such a
            folder is refused.
    """
    source, options = existing(path), ReadOptions(split, person_category, prefer_new_annotations)
    truth = _read_folder(source, options) if source.is_dir() else _read_file(source, options)
    check_annotations(truth)
    if truth.split == "test" and not len(truth.roles):  # held out, with files that say 0
        truth = replace(truth, labelled=False)
    return _with_images_in(existing(images), truth) if images else truth


def read_detections(
    path: StrPath, truth: Annotations | None = None, category_id: int | None = None
) -> Detections:
    """Read a detector's output, as in `read_detections("submission.zip")`.

    Args:
        path: COCO results, `dtboxes`, or a folder or zip in WiderPerson's or Caltech's format.
        truth: says which category is people, and which of Caltech's frames are scored.
        category_id: the category of people, where the truth does not say.
    """
    source = existing(path)
    for each in by_priority():
        if each.is_detections(source):
            if not isinstance(
                found := each.read_detections(source, truth, category_id), Detections
            ):
                raise InputError(f"{source}: the {each.name} format must return Detections.")
            return replace(found, source=str(source))
    raise InputError(
        f"{source}: expected a .json of COCO results or of CrowdHuman's dtboxes, or a folder or "
        f".zip of ID.txt or setNN/VNNN.txt files. {_OWN_FORMAT}"
    )


def find_splits(root: StrPath) -> Splits:
    """The format and the file of each split in a dataset's folder."""
    folder = Path(root).expanduser()
    return _search(folder, guess=False) or _search(folder, guess=True)


def existing(path: StrPath) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{path}: no such file or folder.")
    return found


def _search(root: Path, guess: bool) -> Splits:
    splits: Splits = {}
    for each in reversed(by_priority()):
        found = each.guess_splits(root) if guess else each.find_splits(root)
        splits |= {name: (each, file) for name, file in found.items()}
    folders = [each for each in root.glob("[!.]*") if each.is_dir() and each.name != "__MACOSX"]
    if not splits and len(folders) == 1 and not folders[0].is_symlink():
        return _search(folders[0], guess)  # unpacking an archive often adds a folder on top
    return splits


def _read_folder(folder: Path, options: ReadOptions) -> Annotations:
    for guess in (False, True):
        splits = _search(folder, guess)
        if (name := options.split or _default_split(splits)) in splits:
            break
    else:
        raise _no_split(folder, name)
    (reader, file), options = splits[name], replace(options, split=name)
    truth = _read_with(reader, file, options)
    # A release wins over a JSON beside it, which has lost some of what the protocols need.
    if (origin := origin_of(truth)) is not reader and name in (own := origin.guess_splits(folder)):
        truth = origin.read_annotations(own[name], options)
    if (beside := folder / f"{name}.json").is_file() and truth.source.suffix not in (
        ".json",
        ".txt",
    ):
        log.warning(f"{folder}: reading {truth.source}. To read {beside.name} instead, give it.")
    return truth


def _default_split(splits: Splits) -> str:
    owners = {name: each for name, (each, _) in splits.items()}
    usual = (n for each in owners.values() for n in each.default_splits if owners.get(n) is each)
    return "val" if "val" in splits else next(usual, "val")


def _read_file(file: Path, options: ReadOptions) -> Annotations:
    if not (reader := next((each for each in by_priority() if each.is_annotations(file)), None)):
        advice = "Unpack it first." if file.suffix.lower() in _ARCHIVES else _OWN_FORMAT
        raise InputError(
            f"{file}: expected a dataset's folder, a COCO .json, a CityPersons .mat, a Caltech "
            f".vbb, a CrowdHuman .odgt, or a list of ids beside WiderPerson's Annotations/. "
            f"{advice}"
        )
    truth, split = _read_with(reader, file, options), options.split
    if split and split not in file.stem and split != truth.split:
        raise InputError(f"{file}: is one split. To read {split!r}, give the dataset's folder.")
    return truth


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


def _no_split(folder: Path, split: str) -> InputError:
    if others := find_splits(folder):
        return InputError(f"{folder}: has no {split!r} split, only {some_of(others, shown=6)}.")
    files = [name.replace("*", split) for each in by_priority() for name in each.patterns[:1]]
    return InputError(
        f"{folder}: has no {split!r} split. Expected {', '.join(files)}, WiderPerson's "
        f"{split}.txt beside Annotations/, or Caltech's setNN/VNNN.vbb or text annotations. "
        f"{_OWN_FORMAT}"
    )


def _with_images_in(folder: Path, truth: Annotations) -> Annotations:
    """`folder` may be the dataset's own, or one inside it such as `Images` or `leftImg8bit/val`."""
    roots = [folder, *folder.absolute().parents[:2]]
    options = format_named(truth.format).with_images_under(truth, roots)
    for option in options:
        if any(image_exists(option.image_path(image)) for image in option.images):
            return option
    raise InputError(
        f"{folder}: holds no image of {truth.source}. Expected, for example, "
        f"{options[0].image_path(options[0].images[0])}."
    )
