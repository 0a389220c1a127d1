"""The arguments and options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from widerperson.data.names import distinct_labels
from widerperson.errors import InputError
from widerperson.evaluation import PROTOCOLS
from widerperson.report.page import check_destination

T = TypeVar("T")


def _checked_report(path: Path | None) -> Path | None:
    """A wrong name is refused before the work, not after it."""
    if path:
        check_destination(path.expanduser())
    return path


_READING = "Reading the files"
Truth = Annotated[Path, Argument(help="A dataset's folder, or its annotation file.")]
Split = Annotated[str | None, Option(metavar="NAME", help="Default: val; for Caltech, test.")]
ProtocolName = Annotated[
    str | None, Option(metavar="NAME", help=f"{', '.join(PROTOCOLS)}. Default: by the format.")
]
Subsets = Annotated[
    list[str] | None,
    Option(
        "--subset",
        metavar="NAME:RANGES",
        help="A subset of your own, such as tall:height=200.. or partial:visibility=0.65..0.9. "
        "Repeatable.",
    ),
]
By = Annotated[
    str | None,
    Option(
        metavar="KEY",
        help="Also score groups of images: by sequence, folder, or a key of their COCO records.",
    ),
]
Names = Annotated[
    list[str] | None,
    Option("--name", metavar="NAME", help="Once for each input, in order. Default: its file's."),
]
Report = Annotated[
    Path | None,
    Option(
        metavar="FILE.html",
        callback=_checked_report,
        help="Write a page, with its figures and tables in FILE_files/.",
    ),
]
Imports = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", help="Registers formats, protocols or parts of your own."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of a table.")]
Images = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="The images, if not with the annotations.", rich_help_panel=_READING
    ),
]
PersonCategory = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The class of people, if not person or pedestrian.",
        rich_help_panel=_READING,
    ),
]
CategoryId = Annotated[
    int | None,
    Option(
        help="The category of people in detections that have several.", rich_help_panel=_READING
    ),
]


def named(inputs: Sequence[T], names: list[str]) -> dict[str, T]:
    if not len(inputs) == len(names) == len({name.strip() for name in names} - {""}):
        raise InputError(f"Give --name once for each of the {len(inputs)} inputs, all different.")
    return dict(zip(names, inputs, strict=True))


def named_files(paths: list[Path], names: list[str] | None) -> dict[str, Path]:
    return named(paths, names or distinct_labels(paths))
