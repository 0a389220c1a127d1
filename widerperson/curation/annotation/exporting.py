"""The database as a dataset in WiderPerson's layout."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from rawlight.writing import atomic
from widerperson.curation.annotation.store import (
    ACCEPTED,
    FINISHED,
    TODO,
    Store,
    boxes_of,
    strays_among,
)
from widerperson.curation.files import annotate_outputs, held_out_of
from widerperson.data import images, write
from widerperson.data.annotations import Image
from widerperson.data.formats import widerperson
from widerperson.data.images import jpeg
from widerperson.errors import InputError
from widerperson.files import StrPath, write_text
from widerperson.progress import track
from widerperson.report import Table

log = logging.getLogger(__name__)

HELD_OUT = "test"
_SET_ASIDE = " whose photo is renamed, gone or no longer kept"


@dataclass(frozen=True)
class Export:
    folder: Path
    held_out: Path | None  # the test split's annotations, which are not to be released
    images: Mapping[str, int]  # by split
    left_out: Mapping[str, int]  # by status
    strays: int  # boxes that were left out, as they had been moved out of their photos

    def describe(self) -> str:
        sentences = [f"Wrote {_counted(self.images)} images to {self.folder}."]
        if self.held_out:
            sentences.append(f"The test annotations are apart, in {self.held_out}.")
        if self.left_out:
            sentences.append(f"Left out: {_counted(self.left_out)}.")
        if self.strays:
            sentences.append(f"Boxes left out for lying outside their photo: {self.strays:,}.")
        return " ".join(sentences)


def export(store: Store, dest: StrPath, only_accepted: bool = False) -> Export:
    """Write the finished and accepted images into a new folder, which `train` reads.

    The annotations of `test` go to `DEST_held_out`, so that the dataset can be released as it is.
    """
    wanted = (ACCEPTED,) if only_accepted else (FINISHED, ACCEPTED)
    done, left_out, strays = list[dict[str, Any]](), Counter[str](), 0
    with store.transaction() as db:  # so that all is of one moment
        for image in map(dict, db.execute("SELECT * FROM images ORDER BY id")):
            if image["status"] in wanted and not image["is_dropped"]:
                boxes = boxes_of(db, image["id"])
                strays += len(outside := strays_among(db, image, boxes))
                rows = [box for name, box in boxes.items() if name not in outside]
                done.append(image | dict(rows=np.reshape(rows, (-1, 5))))
            elif not (image["is_dropped"] and image["status"] == TODO):
                left_out[image["status"] + (_SET_ASIDE if image["is_dropped"] else "")] += 1
    if not done:
        raise InputError(f"No image is {' or '.join(wanted)}. There are {_counted(left_out)}.")
    folder, counts = Path(dest).expanduser().absolute(), Counter(image["split"] for image in done)
    with annotate_outputs(folder.parent).locked():
        if taken := [path for path in (folder, held_out_of(folder)) if path.exists()]:
            raise InputError(f"{taken[0]}: already exists. Export to a new folder.")
        _write_dataset(store.root, done, folder)
    held_out = held_out_of(folder) if HELD_OUT in counts else None
    return Export(folder, held_out, dict(counts), dict(left_out), strays)


def unchanged_photo(root: Path, image: Mapping[str, Any]) -> Path:
    if not images.image_exists(file := root / image["file"]):
        raise InputError(f"{image['file']}: is gone. Start `annotate` again to set it aside.")
    if images.stated_size_wh(file) != (image["width"], image["height"]):
        raise InputError(f"{image['file']}: is no longer of the size at which it was annotated.")
    return file


def _write_dataset(root: Path, done: Sequence[Mapping[str, Any]], folder: Path) -> None:
    """The folder appears once it is whole, as half a dataset would pass for a small one."""
    photos = {f"{image['name']}.jpg": unchanged_photo(root, image) for image in done}
    if levels := images.fitting_levels(list(photos.values())):
        log.info("Photos of over 8 bits are written with %g as black and %g as white.", *levels)
    with atomic(folder) as public:
        (public / "Images").mkdir(parents=True)
        for name, photo in track(photos.items(), "Exporting", len(photos)):
            _write_photo(photo, levels, public / "Images" / name)
        sources = [[image["name"], image["file"]] for image in done]
        write_text(public / "sources.csv", Table("", "", ["id", "file"], sources).to_csv())
        for split in (splits := {image["split"] for image in done}):
            _write_split(public, split, done, labelled=split != HELD_OUT)
        annotate_outputs(public).adopt(public.rglob("[!.]*"))
        if HELD_OUT in splits:
            with atomic(held_out_of(folder)) as secret:
                _write_split(secret, HELD_OUT, done, labelled=True)


def _write_photo(source: Path, levels: images.Levels | None, dest: Path) -> None:
    """With no metadata, which can say where and by whom it was taken.

    A JPEG keeps its coded pixels, unless it is turned: then it is written upright.
    """
    if content := images.plain_jpeg(source):
        dest.write_bytes(jpeg.without_metadata(content))
    else:
        PIL.Image.fromarray(images.read_rgb(source, levels)).save(dest, quality=97, subsampling=0)


def _write_split(root: Path, split: str, done: Sequence[Mapping[str, Any]], labelled: bool) -> None:
    own = [image for image in done if image["split"] == split]
    listed = [Image(image["name"], f"{image['name']}.jpg") for image in own]
    rows = [image["rows"] for image in own]
    truth = widerperson.from_tables(root / f"{split}.txt", listed, rows, labelled)
    write(truth, root, "widerperson")


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
