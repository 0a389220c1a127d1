"""Choosing the reader from the path."""

import logging
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain, islice
from pathlib import Path

from widerperson.data import names
from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.data.formats import aodraw
from widerperson.data.formats.caltech import annotations as caltech
from widerperson.data.formats.caltech.layout import parse_frame, place_images
from widerperson.data.formats.caltech.results import is_caltech_results, read_caltech_results
from widerperson.data.formats.citypersons import read_citypersons
from widerperson.data.formats.coco import read_coco
from widerperson.data.formats.coco_results import read_coco_results
from widerperson.data.formats.crowdhuman import read_crowdhuman
from widerperson.data.formats.dtboxes import read_dtboxes
from widerperson.data.formats.submission import read_submission
from widerperson.data.formats.widerperson import is_release, read_release
from widerperson.data.images.reading import image_exists
from widerperson.data.mistakes import check_annotations
from widerperson.data.parsing.records import read_records, records
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath

log = logging.getLogger(__name__)

JSON_SUFFIXES = (".json", ".jsonl", ".odgt", ".human")  # the last two are CrowdDet's
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz")


def read_annotations(
    path: StrPath,
    split: str | None = None,
    person_category: str | None = None,
    images: StrPath | None = None,
    prefer_new_annotations: bool = False,
) -> Annotations:
    """Read a split of a dataset's folder, or the one split that a file holds.

    The split defaults to `val`, to `test` for Caltech, and to `test_slices` for AODRaw. `images` is
    the folder of images, where they do not lie with the annotations. A Caltech folder with both
    kinds of annotations is refused, unless `prefer_new_annotations`.
    """
    truth = _read(existing(path), split, person_category, prefer_new_annotations)
    check_annotations(truth)
    if truth.split == "test" and not len(truth.roles):  # held out, with files that say 0
        truth = replace(truth, labelled=False)
    return _with_images_in(existing(images), truth) if images else truth


def read_detections(
    path: StrPath, truth: Annotations | None = None, category_id: int | None = None
) -> Detections:
    """Read COCO results, `dtboxes`, or a folder or zip in WiderPerson's or Caltech's format.

    `truth` says which category is people, unless `category_id` does, and which frames are scored.
    """
    source = existing(path)
    if source.is_dir() or source.suffix.lower() == ".zip":
        if is_caltech_results(source):
            return read_caltech_results(source, truth)
        return read_submission(source)
    if source.suffix.lower() in JSON_SUFFIXES:
        return _read_json_detections(source, truth, category_id)
    raise InputError(
        f"{source}: expected a .json of COCO results or of CrowdHuman's dtboxes, or a folder or "
        ".zip of ID.txt or setNN/VNNN.txt files."
    )


def split_names(root: StrPath) -> list[str]:
    """The splits that a dataset's folder has."""
    folder = Path(root).expanduser()
    return list(_split_files(folder) or caltech.find_splits(folder))


def benchmark_of(root: StrPath) -> str | None:
    """`widerperson`, `citypersons` or `caltech` from a dataset's layout; None for any other."""
    path = Path(root).expanduser()
    files = [path] if path.is_file() else _split_files(path).values()
    suffixes = {file.suffix.lower() for file in files}
    if ".mat" in suffixes or (path / "leftImg8bit").is_dir():
        return "citypersons"
    if ".txt" in suffixes:
        return "widerperson"
    return "caltech" if suffixes <= {".vbb"} and caltech.find_splits(path) else None


def existing(path: StrPath) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{path}: no such file or folder.")
    return found


def _read(
    source: Path, split: str | None, person_category: str | None, prefer_new: bool
) -> Annotations:
    files = _split_files(source) if source.is_dir() else {}
    if file := files.get(split or aodraw.default_split(files) or "val"):
        truth = _read_file(file, person_category)
        converted = truth.format == "coco" and parse_frame(truth.images[0].file_name)
        if not (converted and truth.split in caltech.find_splits(source)):
            _warn_of_conversion(source, truth.split, truth.source)
            return truth
        _warn_of_conversion(source, truth.split, "Caltech's own annotations")
    if source.is_dir() or source.suffix.lower() == ".vbb":
        found = caltech.find_splits(source)
        name = split or ("val" if not found else "test" if source.is_dir() else next(iter(found)))
        if name not in found:
            raise _no_split(source, name)
        return caltech.read_caltech(source, name, found[name], prefer_new)
    if split and split not in source.stem and split != aodraw.split_of(source):
        raise InputError(f"{source}: is one split. To read {split!r}, give the dataset's folder.")
    return _read_file(source, person_category)


def _read_json_detections(
    file: Path, truth: Annotations | None, category_id: int | None
) -> Detections:
    items = read_records(file)
    first = list(islice(items, 1))
    if first and "ID" in first[0].fields and not first[0].has("bbox"):
        return read_dtboxes(chain(first, items), file, truth, category_id)
    if first and first[0].has("annotations"):
        first = records(first[0].fields["annotations"], str(file))
    return read_coco_results(chain(first, items), file, truth, category_id)


def _warn_of_conversion(folder: Path, split: str, read: Path | str) -> None:
    """A release wins over a JSON beside it, which has lost some of what the protocols need."""
    if (
        (file := folder / f"{split}.json").is_file()
        and read != file
        and Path(read).suffix != ".txt"
    ):
        log.warning("%s: reading %s. To read %s instead, give that file.", folder, read, file.name)


def _read_file(file: Path, person_category: str | None) -> Annotations:
    match file.suffix.lower():
        case ".json":
            return aodraw.placed(read_coco(file, person_category))
        case ".mat":
            return read_citypersons(file)
        case ".odgt":
            return read_crowdhuman(file)
        case ".txt" if is_release(file.parent):
            return read_release(file)
    raise InputError(
        f"{file}: expected a dataset's folder, a COCO .json, a CityPersons .mat, a Caltech .vbb, a "
        "CrowdHuman .odgt, or a list of ids beside WiderPerson's Annotations/."
        + " Unpack it first."
        * (file.suffix.lower() in _ARCHIVES)
    )


def _no_split(source: Path, split: str) -> InputError:
    if others := split_names(source):
        return InputError(f"{source}: has no {split!r} split, only {some_of(others, shown=6)}.")
    if source.is_file():
        return InputError(f"{source}: a .vbb needs its released name and folder, set06/V000.vbb.")
    return InputError(
        f"{source}: has no {split!r} split. Expected WiderPerson's {split}.txt beside "
        f"Annotations/, COCO's {split}.json, CityPersons' anno_{split}.mat, CrowdHuman's "
        f"annotation_{split}.odgt, or Caltech's setNN/VNNN.vbb or text annotations."
    )


def _split_files(root: Path) -> dict[str, Path]:
    """For the formats that keep a split in one file."""
    files = sorted(root.glob("[!.]*"))
    near = [*sorted(root.glob("annotations/[!.]*")), *files]

    def released(pattern: str) -> dict[str, Path]:
        return {names.split_of(f): f for f in near if fnmatchcase(f.name.lower(), pattern)}

    custom = {file.stem: file for file in files if file.suffix.lower() == ".json"}
    splits = aodraw.split_files(root) | released("*_gt.json") | custom
    splits |= released("annotation_*.odgt") | released("anno_*.mat")
    lists = [
        file for file in files if file.suffix.lower() == ".txt" and file.stem.lower() != "readme"
    ]
    # Where both are present the release is the original, and the JSON a conversion of it.
    if is_release(root) and (not splits or any(root.glob("Annotations/*.txt"))):
        splits |= {file.stem: file for file in lists}
    folders = [file for file in files if file.is_dir() and file.name != "__MACOSX"]
    if not splits and len(folders) == 1 and not folders[0].is_symlink():
        return _split_files(folders[0])  # unpacking an archive often adds a folder on top
    return splits


def _with_images_in(folder: Path, truth: Annotations) -> Annotations:
    """`folder` may be the dataset's own, or one inside it such as `Images` or `leftImg8bit/val`."""
    roots = [folder, *folder.absolute().parents[:2]]
    if truth.format.startswith("caltech"):
        frames = [frame for image in truth.images if (frame := parse_frame(image.id))]
        root, images = place_images(frames, roots)
        options = [replace(truth, root=root, images=images)]
    else:
        options = [replace(truth, root=root) for root in roots]
    for option in options:
        if any(image_exists(option.image_path(image)) for image in option.images):
            return option
    raise InputError(
        f"{folder}: holds no image of {truth.source}. Expected, for example, "
        f"{options[0].image_path(options[0].images[0])}."
    )
