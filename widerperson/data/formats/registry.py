"""What a file format is, and the formats that are known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.errors import InputError

Truth = Annotations | None  # the dataset that detections are for, where the user has named it


@dataclass(frozen=True)
class ReadOptions:
    """What the user asked of `read_annotations`. Most formats need none of it."""

    split: str | None = None
    person_category: str | None = None
    images: Path | None = None  # where they lie, if not with the annotations
    prefer_new_annotations: bool = False


class Format:
    """How one kind of file is recognised, read and written. Override only what the format has."""

    name: str
    protocol = "citypersons"  # scores its datasets, unless the user names another
    patterns: Sequence[str] = ()  # its annotation files, such as "anno_*.mat"; * is the split
    detections_file = ""  # what `test` calls the detections, if the format can write them
    priority = 100  # where several formats recognise the same files, the highest wins
    default_splits: Sequence[str] = ()  # the first that a dataset has is read if it has no val
    aliases: Sequence[str] = ()  # other values of `Annotations.format` that its reader gives
    adds_to_folders = False  # it writes a split into a folder that may hold others
    has_numeric_ids = False  # if not, images are numbered anew in a COCO file
    has_category_ids = False  # whether detections number their categories as its classes

    def find_splits(self, folder: Path) -> Mapping[str, Path]:
        """Find each split's annotation file, in a dataset's folder or in its `annotations`."""
        files = [*sorted(folder.glob("annotations/[!.]*")), *sorted(folder.glob("[!.]*"))]
        return {
            name[pattern.index("*") : len(name) - len(pattern.partition("*")[2])]: file
            for pattern in self.patterns
            for file in files
            if fnmatchcase((name := file.name).lower(), pattern.lower())
        }

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        """Search in a slower or less certain way, when no format has found the wanted split."""
        return {}

    def is_annotations(self, file: Path) -> bool:
        """Recognise a file that the user has given in place of a folder."""
        return any(fnmatchcase(file.name.lower(), each.lower()) for each in self.patterns)

    def is_origin_of(self, truth: Annotations) -> bool:
        """Recognise a COCO file that was converted from this format."""
        return truth.converted_from in (self.name, *self.aliases)

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        raise InputError(f"{path}: the {self.name} format cannot read annotations.")

    def with_images_under(self, truth: Annotations, roots: Sequence[Path]) -> list[Annotations]:
        """List the ways in which the images may lie under one of `roots`."""
        return [replace(truth, root=root) for root in roots]

    def write_annotations(self, truth: Annotations, path: Path) -> None:
        raise InputError(
            f"{truth.source}: holds annotations, which cannot be written in the {self.name} "
            "format. They convert to coco, yolo or widerperson."
        )

    def is_detections(self, path: Path) -> bool:
        return False

    def read_detections(self, path: Path, truth: Truth, category_id: int | None) -> Detections:
        raise InputError(f"{path}: the {self.name} format cannot read detections.")

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        raise InputError(f"{path}: the {self.name} format cannot write detections.")

    def check_name(self, path: Path) -> None:
        """For a writer: `path` must be a .json if `detections_file` is, and otherwise not."""
        is_json = self.detections_file.endswith(".json")
        if is_json and path.suffix.lower() != ".json":
            raise InputError(f"{path}: this format is one file, whose name must end in .json.")
        if not is_json and path.suffix.lower() == ".json":
            raise InputError(f"{path}: this format is a folder, not a .json.")


FORMATS: dict[str, Format] = {}
F = TypeVar("F", bound=type[Format])


def register_format(new: F) -> F:
    """Make a subclass of `Format` known to the readers and to `write`. Use it as a decorator.

    docs/extending.md has an example. One of your own can be registered again, and ours cannot.
    """
    if not getattr(new, "name", None) or not all("*" in each for each in new.patterns):
        raise InputError(f"{new.__name__}: needs a name, and a * in each of its patterns.")
    if type(FORMATS.get(new.name)).__module__.startswith(__package__):
        raise InputError(f"A format is already named {new.name!r}. Choose another name.")
    FORMATS[new.name] = new()
    return new


def by_priority() -> list[Format]:
    """The highest first."""
    return sorted(FORMATS.values(), key=lambda each: -each.priority)


def find_format(name: str) -> Format | None:
    return next((each for each in FORMATS.values() if name in (each.name, *each.aliases)), None)


def format_named(name: str) -> Format:
    if not (found := find_format(name)):
        raise InputError(f"No format is named {name!r}. There are {', '.join(FORMATS)}.")
    return found


def origin_of(truth: Annotations) -> Format:
    """The format that a dataset was released in: its own, or the one it was converted from."""
    origins = (each for each in by_priority() if each.is_origin_of(truth))
    return next(origins, format_named(truth.format))
