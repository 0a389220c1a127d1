"""Commands about datasets and their files."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rawlight.terminal import print_json
from widerperson import analysis, data
from widerperson.cli import options
from widerperson.cli.output import print_tables, save_report
from widerperson.data.formats.registry import FORMATS
from widerperson.data.names import distinct_labels, numbered
from widerperson.data.searching import default_split, find_splits
from widerperson.errors import InputError
from widerperson.evaluation.result import VERSIONS
from widerperson.report.dataset_tables import dataset_tables

log = logging.getLogger(__name__)


def stats(
    truths: Annotated[list[Path], Argument(help="Datasets' folders, or annotation files.")],
    splits: Annotated[
        list[str] | None,
        Option(
            "--split",
            metavar="NAME",
            help="Default: val; for Caltech, test; without that, every split. Repeatable.",
        ),
    ] = None,
    report: options.Report = None,
    names: options.Names = None,
    as_json: options.AsJson = False,
    images: options.Images = None,
    person_category: options.PersonCategory = None,
    imports: options.Imports = None,
) -> None:
    """Count datasets' people, density and overlap, side by side."""
    if images and len(truths) > 1:
        raise InputError("--images is for one dataset. With several, keep each with its images.")
    read: list[tuple[Path, data.Annotations]] = []
    for path in truths:
        read_split = partial(
            data.read_annotations, path, person_category=person_category, images=images
        )
        found = map(read_split, dict.fromkeys(splits)) if splits else _usual(path, read_split)
        read += [(path, truth) for truth in found]
    datasets = {
        name: analysis.statistics(truth)
        for name, (_, truth) in options.named(read, names or _column_names(read)).items()
    }
    with_sum = len(truths) == 1 and len(read) > 1
    listed = [{"name": name} | each.to_dict() for name, each in datasets.items()]
    if as_json:
        print_json(listed[0] if len(listed) == 1 else VERSIONS | {"datasets": listed})
    else:
        print_tables(*dataset_tables(datasets, with_sum))
    for name, each in datasets.items():
        for note in each.left_out:
            log.info("Left out of %s: %s", name, note)
    if report:
        from widerperson.report.reports import dataset_report

        save_report(dataset_report(datasets, with_sum), report)


def convert(
    source: Annotated[Path, Argument(help="A dataset, detections, or a .seq video.")],
    dest: Annotated[Path, Argument(help="A new .json, .zip or folder.")],
    to: Annotated[str, Option(metavar="FORMAT", help=f"{', '.join(FORMATS)}, or frames.")],
    truth: Annotated[
        Path | None,
        Option(metavar="PATH", help="For detections: their dataset, which names the images."),
    ] = None,
    split: options.Split = None,
    images: options.Images = None,
    person_category: options.PersonCategory = None,
    imports: options.Imports = None,
    category_id: options.CategoryId = None,
) -> None:
    """Rewrite annotations or detections in another format, or extract a video's frames."""
    written = data.convert(
        source,
        dest,
        to,
        truth=truth,
        split=split,
        person_category=person_category,
        category_id=category_id,
        images=images,
    )
    print(f"Wrote {written} to {dest}.")


def _usual(
    path: Path, read_split: Callable[[str | None], data.Annotations]
) -> list[data.Annotations]:
    """The split that other commands read by default. If the dataset has none, all that it has."""
    try:
        return [read_split(None)]
    except InputError:
        if not (splits := find_splits(path)) or default_split(splits) in splits:
            raise
    every = list(map(read_split, splits))
    return [truth for truth in every if truth.labelled] or every


def _column_names(read: list[tuple[Path, data.Annotations]]) -> list[str]:
    """Such as `WiderPerson val`."""
    folders = [path if path.is_dir() else truth.root for path, truth in read]
    distinct = list(dict.fromkeys(folders))
    labels = dict(zip(distinct, distinct_labels(distinct), strict=True))
    return numbered([f"{labels[f]} {t.split}" for f, (_, t) in zip(folders, read, strict=True)])
