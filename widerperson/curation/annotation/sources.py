"""What there is to annotate: the photos of a manifest, of a dataset or of a plain folder."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from widerperson.curation.files import annotate_outputs, files_in, held_out_of, read_splits
from widerperson.curation.photos.manifest import KEPT, MANIFEST, Manifest
from widerperson.data import Annotations, Floats, ImageId, Role, read_annotations
from widerperson.data.formats import widerperson
from widerperson.data.images import is_photo
from widerperson.data.reading import existing
from widerperson.data.searching import find_splits
from widerperson.errors import InputError
from widerperson.files import StrPath

log = logging.getLogger(__name__)

PLAIN_NAME = re.compile(r"\w[\w-]{0,99}", re.A)


@dataclass(frozen=True)
class Item:
    file: str  # from the root
    split: str
    id: ImageId | None = None  # in its dataset
    size_wh: tuple[int, int] | None = None  # as annotated
    boxes: Floats | None = None  # rows of class x1 y1 x2 y2; None if it is not annotated


@dataclass(frozen=True)
class Source:
    root: Path
    items: Sequence[Item]
    dropped: Collection[str] | None = None  # by a manifest, which also rules the splits


def read_source(source: StrPath, split: str | None = None, photos: bool = False) -> Source:
    """A plain folder's split is `train`. `photos` takes any folder for a plain one."""
    path = existing(source)
    manifest = path / MANIFEST if path.is_dir() else path
    if not photos and manifest.name == MANIFEST and manifest.is_file():
        root, entries = (curated := Manifest.read(manifest)).root, curated.entries
        kept = [Item(e.file, e.split or "") for e in entries if e.status == KEPT]
        dropped = {entry.file for entry in entries if entry.status != KEPT}
        found = Source(root, [item for item in kept if split in (None, item.split)], dropped)
    elif not photos and _is_dataset(path):
        found = _dataset(path, split)
    else:
        files = (file for file in files_in(path) if is_photo(path / file))
        found = Source(path.resolve(), [Item(file, (split or "train").lower()) for file in files])
    if not found.items:
        raise InputError(f"{source}: has no photos" + (f" in the split {split}." if split else "."))
    if odd := [item.split for item in found.items if not PLAIN_NAME.fullmatch(item.split)]:
        raise InputError(f"A split's name has letters, digits, - and _, unlike {odd[0]!r}.")
    return found


def _is_dataset(path: Path) -> bool:
    """A folder of photos does not become one by having an export in it."""
    exports = (annotate_outputs(images.parent).has_record for images in path.glob("*/Images"))
    return path.is_file() or (bool(find_splits(path)) and not any(exports))


def _dataset(path: Path, split: str | None) -> Source:
    try:
        splits = list(map(_with_held_out, read_splits(path, split)))
    except InputError as error:
        raise InputError(f"{error} If this is only a folder of photos, give --photos.") from None
    root, items = splits[0].root.resolve(), []
    for truth in splits:
        if objects := np.count_nonzero(truth.roles == Role.BACKGROUND):
            log.warning("%s: left out %d boxes of other objects.", truth.source, objects)
        truth = truth.of_rows(truth.roles != Role.BACKGROUND)
        table = np.column_stack([widerperson.nearest_classes(truth), truth.boxes_xyxy])
        for image, rows in zip(truth.images, truth.rows_by_image(), strict=True):
            file = Path(os.path.relpath(truth.root.resolve() / image.path, root)).as_posix()
            boxes = table[rows] if truth.labelled else None
            items.append(Item(file, truth.split, image.id, image.size_wh, boxes))
    return Source(root, items)


def _with_held_out(truth: Annotations) -> Annotations:
    """An export's test annotations lie beside it."""
    apart = held_out_of(truth.root.resolve()) / truth.source.name
    if truth.labelled or not apart.is_file():
        return truth
    return replace(read_annotations(apart), root=truth.root)
