"""Where a YOLO dataset keeps its splits, its classes' names, and each image's labels."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from rawlight.paths import folders_in
from widerperson.data import names, splits
from widerperson.data.formats.registry import ReadOptions
from widerperson.data.images.placing import images_under
from widerperson.data.parsing.text import read_names, read_once, read_text, start_of
from widerperson.errors import InputError, some_of

YAML = "data.yaml"
NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels")
_IMAGE_FOLDERS = ("images", "jpegimages")


@dataclass(frozen=True)
class Split:
    source: Path
    name: str
    root: Path
    places: Sequence[Path]  # its folders of images, or lists of them
    labels: Sequence[str]  # the classes' names, if they are stated
    has_keypoints: bool


class Picture(NamedTuple):
    place: Path  # the folder that the dataset gives it
    folder: Path  # where it lies, which `--images` may change
    name: str


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml") and file.is_file()


def is_image_list(file: Path) -> bool:
    """Such as Darknet's `train.txt`, which lies beside the labels or the classes' names."""
    is_named = file.suffix.lower() == ".txt" and splits.is_usual(splits.of_file(file))
    return is_named and bool(_name_file(file.parent) or _has_folders(file.parent))


def find_splits(folder: Path) -> dict[str, Path]:
    """Each split's YAML; or without one, its list of images or their folder."""
    if file := _yaml_in(folder):
        return dict.fromkeys(_entries(file, _read_yaml(file)), file)
    if lists := list(filter(is_image_list, sorted(folder.glob("*.txt")))):
        return {splits.of_file(file): file for file in lists}
    if _has_folders(folder):
        # A split that has only its labels is listed too, and refused when it is read.
        inside = (each.name for top in ("images", "labels") for each in folders_in(folder / top))
        found = {name: folder / "images" / name for name in inside if splits.is_usual(name)}
        return found or {splits.WHOLE: folder / "images"}
    is_flat = _name_file(folder) and any(names.is_image_name(f.name) for f in folder.iterdir())
    return {splits.WHOLE: folder} if is_flat else {}


def split_at(path: Path, options: ReadOptions) -> Split:
    """From one of the values of `find_splits`."""
    if is_yaml(path):
        return _split_in_yaml(path, options)
    above = [path.parent] if path.is_file() else [path, *path.absolute().parents[:2]]
    described = next((each for each in above if _yaml_in(each) or _name_file(each)), None)
    yaml_file, name_file = (described and find(described) for find in (_yaml_in, _name_file))
    settings = _read_yaml(yaml_file) if yaml_file else {}
    labels = _labels(settings, yaml_file) or (read_names(name_file) if name_file else [])
    root = path.parent if path.is_file() else path
    name = splits.of_file(path) if path.is_file() else options.split or splits.WHOLE
    return Split(path, name, root, [path], labels, "kpt_shape" in settings)


def label_folder(image_folder: Path) -> Path:
    """With `labels` for the last `images`, if that exists. Darknet keeps labels with the images."""
    parts = image_folder.absolute().parts
    for at in reversed(range(len(parts))):
        if parts[at].lower() in _IMAGE_FOLDERS and Path(*parts[:at], "labels").is_dir():
            return Path(*parts[:at], "labels", *parts[at + 1 :])
    return image_folder


def _split_in_yaml(file: Path, options: ReadOptions) -> Split:
    settings = _read_yaml(file)
    entries, name = _entries(file, settings), splits.usual_name(options.split or "val")
    if name not in entries:
        raise InputError(f"{file}: has no {name!r} split, only {some_of(entries) or 'none'}.")
    bases, places = _bases(file, settings), []
    for entry in entries[name]:
        if not (place := _found(entry, bases) or (options.images and file.parent / entry)):
            raise InputError(
                f"{file}: its {name} split is {entry}, which is not in {bases[0]}. If the images "
                "lie elsewhere, give their folder with --images."
            )
        places.append(place)
    return Split(file, name, file.parent, places, _labels(settings, file), "kpt_shape" in settings)


def pictures(split: Split, elsewhere: Path | None) -> Iterator[Picture]:
    """`elsewhere` stands for the dataset's folder, or for one inside it."""
    for place in split.places:
        if place.is_file():
            paths = [line.replace("\\", "/") for line in read_names(place)]
        else:
            inside = os.path.relpath(place, split.root)
            top = (_found(inside, [elsewhere], 1) or elsewhere) if elsewhere else place
            paths = images_under(top)
        folders: dict[str, tuple[Path, Path]] = {}  # each is looked for once
        for path in paths:
            start, _, name = path.rpartition("/")
            if start not in folders and place.is_file():
                own = _found(path, [place.parent, split.root]) or _with_labels(path, place.parent)
                moved = elsewhere and _found(path, [elsewhere], least_parts=1)
                folders[start] = own.parent, (moved or own).parent
            elif start not in folders:
                folders[start] = (place if _has_labels(place) else top) / start, top / start
            yield Picture(*folders[start], name)


def _has_folders(root: Path) -> bool:
    has_both = (root / "labels").is_dir() and (root / "images").is_dir()
    return has_both and not any(root.glob("labels/*.xml"))


def _tails(entry: str, least_parts: int) -> Iterator[PurePosixPath]:
    parts = PurePosixPath(entry.replace("\\", "/")).parts
    return (PurePosixPath(*parts[at:]) for at in range(max(1, len(parts) - least_parts + 1)))


def _found(entry: str, bases: Sequence[Path], least_parts: int = 2) -> Path | None:
    """A path may be another machine's, or start with Roboflow's `../`, so its end is tried too.

    Not its last part alone: the `images` of `valid/images` may be those of another split.
    """
    tails = list(_tails(entry, least_parts))
    inside = [bases[0] / entry.removeprefix("../")]  # and not another export's, in the folder above
    paths = map(names.on_disk, [*inside, *(base / tail for tail in tails for base in bases)])
    return next((Path(os.path.normpath(path)) for path in paths if path.exists()), None)


def _with_labels(entry: str, base: Path) -> Path:
    """The place of a listed image that is not there, as CVAT's export has labels alone."""
    paths = [base / tail for tail in _tails(entry, 2)]
    return next((path for path in paths if _has_labels(path.parent)), paths[0])


def _bases(file: Path, settings: dict[str, Any]) -> list[Path]:
    folder, stated = file.parent, os.path.expanduser(str(settings.get("path") or "."))  # noqa: PTH111
    above = folder.absolute().parent
    return [
        each
        for each in (folder / stated, folder / "datasets" / stated, folder, above / stated, above)
        if each.is_dir()
    ]


def _entries(file: Path, settings: dict[str, Any]) -> dict[str, list[str]]:
    """Each split's folders or lists. Tools name splits that they did not export, which are left."""
    stated = {
        str(name): list(map(str, value if isinstance(value, list) else [value]))
        for name, value in settings.items()
        if value and splits.is_usual(str(name))
    }
    bases = _bases(file, settings)
    there = {
        name: entries
        for name, entries in stated.items()
        if any(_found(each, bases) or _has_labels(file.parent / each) for each in entries)
    }
    return splits.by_usual_name(there or stated)


def _has_labels(image_folder: Path) -> bool:
    return label_folder(image_folder).is_dir()


def _yaml_in(folder: Path) -> Path | None:
    """The one that has `names`. Of several, `data.yaml` or `dataset.yaml`."""
    yamls = filter(is_yaml, sorted(folder.glob("[!.]*.[yY]*")))
    files = [file for file in yamls if re.search(rb"\bnames\W*:", start_of(file))]
    usual = [file for file in files if file.stem in ("data", "dataset")]
    if len(chosen := usual or files) > 1:
        raise InputError(f"{folder}: has both {chosen[0].name} and {chosen[1].name}. Give one.")
    return next(iter(chosen), None)


def _name_file(folder: Path) -> Path | None:
    files = (folder / inside / name for inside in ("", "labels") for name in NAME_FILES)
    return next(filter(Path.is_file, files), None)


@read_once
def _read_yaml(file: Path) -> dict[str, Any]:
    import yaml  # slow to import

    try:
        settings = yaml.safe_load(read_text(file, 2**20))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{file}: not valid YAML ({' '.join(str(error).split())}).") from None
    if not isinstance(settings, dict):
        raise InputError(f"{file}: expected YOLO's settings, such as names, train and val.")
    return settings


def _labels(settings: dict[str, Any], file: Path | None) -> list[str]:
    match settings.get("names", []):
        case list(listed):
            return list(map(str, listed))
        case dict(mapped) if set(map(str, mapped)) == set(map(str, range(len(mapped)))):
            return [str(mapped[number]) for number in sorted(mapped, key=int)]
    raise InputError(f"{file}: names must be a list, or a map from 0, 1, 2 and so on.")
