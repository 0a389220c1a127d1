"""The database as a dataset in WiderPerson's layout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from rawlight.writing import atomic
from widerperson.curation.annotation.store import ACCEPTED, FINISHED, Store, boxes_of, strays_among
from widerperson.curation.files import EXPORT_INDEX, held_out_of
from widerperson.data import Floats, write
from widerperson.data.annotations import Image
from widerperson.data.formats import widerperson
from widerperson.data.images import Pixels, image_exists, jpeg, plain_jpeg, read_rgb, stated_size_wh
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath, write_text
from widerperson.progress import track
from widerperson.report import Table

HELD_OUT = "test"


@dataclass(frozen=True)
class Export:
    folder: Path
    held_out: Path | None  # the test split's annotations, which are not to be released
    images: Mapping[str, int]  # by split
    left_out: Mapping[str, int]  # by status
    set_aside: Sequence[str]  # the files that would have been exported, but are gone or not kept
    strays: int = 0  # boxes that were left out, as they had been moved out of their photos

    def describe(self) -> str:
        written, left_out = (
            ", ".join(f"{count:,} {name}" for name, count in counts.items())
            for counts in (self.images, self.left_out)
        )
        sentences = [f"Wrote {written} images to {self.folder}."]
        if self.held_out:
            sentences.append(f"The test annotations are apart, in {self.held_out}.")
        if left_out:
            sentences.append(f"Left out: {left_out}.")
        if self.set_aside:
            sentences.append(_missing(self.set_aside))
        if self.strays:
            sentences.append(f"Boxes left out for lying outside their photo: {self.strays:,}.")
        return " ".join(sentences)


def export(store: Store, dest: StrPath, only_accepted: bool = False) -> Export:
    """Write the finished and accepted images into a new folder, which `train` reads.

    The annotations of `test` go to `DEST_held_out`, so that the dataset can be released as it is.
    """
    folder, root = Path(dest).expanduser().absolute(), store.root
    held_out = held_out_of(folder)
    if taken := [path for path in (folder, held_out) if path.exists()]:
        raise InputError(f"{taken[0]}: already exists. Export to a new folder.")
    wanted = (ACCEPTED,) if only_accepted else (FINISHED, ACCEPTED)
    with store.transaction() as db:  # so that all is of one moment
        every = list(map(dict, db.execute("SELECT * FROM images ORDER BY id")))
        done = [image for image in every if image["status"] in wanted]
        images = [image for image in done if not image["is_dropped"]]
        tables, strays = {}, 0
        for image in images:
            boxes = boxes_of(db, image["id"])
            for name in strays_among(db, image, boxes):
                del boxes[name]
                strays += 1
            tables[image["id"]] = np.reshape(list(boxes.values()), (-1, 5))
    set_aside = [image["file"] for image in done if image["is_dropped"]]
    if set_aside and not images:
        raise InputError(f"There is nothing to export. {_missing(set_aside)}")
    if not images:
        raise InputError(f"No image is {' or '.join(wanted)} yet, so there is nothing to export.")
    counts = Counter(image["split"] for image in images)
    with atomic(folder) as public:
        (public / "Images").mkdir(parents=True)
        for image in track(images, "Exporting", len(images)):
            _write_photo(root, image, public / "Images" / f"{image['name']}.jpg")
        for split in counts:
            _write_split(public, split, images, tables, labelled=split != HELD_OUT)
        sources = Table(
            "", "", ["id", "file"], [[image["name"], image["file"]] for image in images]
        )
        write_text(public / EXPORT_INDEX, sources.to_csv())
        if HELD_OUT in counts:
            with atomic(held_out) as secret:
                _write_split(secret, HELD_OUT, images, tables, labelled=True)
    others = (image for image in every if not (image["status"] in wanted or image["is_dropped"]))
    left_out = Counter(image["status"] for image in others)
    apart = held_out if HELD_OUT in counts else None
    return Export(folder, apart, dict(counts), dict(left_out), set_aside, strays)


def _missing(files: Sequence[str]) -> str:
    return (
        "Annotated photos left out, as they are renamed, gone or no longer kept: "
        f"{len(files):,} ({some_of(files)}). Bring them back, and start `annotate` again."
    )


def upright_pixels(root: Path, image: Mapping[str, Any]) -> Pixels:
    _require_unchanged(root, image)
    return read_rgb(root / image["file"])


def _require_unchanged(root: Path, image: Mapping[str, Any]) -> None:
    if not image_exists(root / image["file"]):
        raise InputError(f"{image['file']}: is gone. Start `annotate` again to set it aside.")
    if stated_size_wh(root / image["file"]) != (image["width"], image["height"]):
        raise InputError(f"{image['file']}: is no longer of the size at which it was annotated.")


def _write_photo(root: Path, image: Mapping[str, Any], dest: Path) -> None:
    """With no metadata, which can say where and by whom it was taken.

    A JPEG keeps its coded pixels, unless it is turned: then it is written upright.
    """
    _require_unchanged(root, image)
    if content := plain_jpeg(source := root / image["file"]):
        dest.write_bytes(jpeg.without_metadata(content))
    else:
        PIL.Image.fromarray(read_rgb(source)).save(dest, quality=97, subsampling=0)


def _write_split(
    root: Path,
    split: str,
    images: Sequence[Mapping[str, Any]],
    tables: Mapping[int, Floats],
    labelled: bool,
) -> None:
    own = [image for image in images if image["split"] == split]
    listed = [Image(image["name"], f"{image['name']}.jpg") for image in own]
    truth = widerperson.from_tables(
        root / f"{split}.txt", listed, [tables[i["id"]] for i in own], labelled
    )
    write(truth, root, "widerperson")
