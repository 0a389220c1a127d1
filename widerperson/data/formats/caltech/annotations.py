"""Finding Caltech's annotations in a folder, and reading a split of either kind."""

import logging
from pathlib import Path

import numpy as np

from widerperson.data import names
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import index_of_tables
from widerperson.data.formats.caltech import bbgt, layout, vbb
from widerperson.data.formats.registry import ReadOptions
from widerperson.data.parsing.text import start_of
from widerperson.errors import InputError, some_of
from widerperson.progress import track

log = logging.getLogger(__name__)

_TEST_IMAGES = 4_024
_PARTIAL = f"has {{}} test images, and Caltech has {_TEST_IMAGES:,}. Papers score them all."
Files = dict[tuple[Path, bool], list[Path]]  # by their folder, and whether they are .vbb


def find_splits(path: Path) -> dict[str, Files]:
    """The annotation files of each split, in a folder or up to three folders below it."""
    splits: dict[str, Files] = {}
    is_annotation: dict[Path, bool] = {}  # by folder: detections can have the same names
    inside = [""] if path.is_file() else names.files_named(path, r"V\d+\.vbb|set\d+_V.*\.txt", 3)
    for file in (path.absolute() / name for name in inside):
        if video := vbb.video_of(file):
            group = (path if path.is_file() else file.parent.parent, True)
        elif (frame := bbgt.frame_of(file)) and path.is_dir():
            video, group = frame[0], (file.parent, False)
            if file.parent not in is_annotation:
                is_annotation[file.parent] = not start_of(file)[:1].isdigit()
            if not is_annotation[file.parent]:
                continue
        else:
            continue
        splits.setdefault(video.split, {}).setdefault(group, []).append(file)
    return splits


def read_split(path: Path, options: ReadOptions) -> Annotations:
    """The split that was asked for, or else the first that `find_splits(path)` finds."""
    if not (splits := find_splits(path)):
        raise InputError(f"{path}: a .vbb needs its released name and folder, set06/V000.vbb.")
    split = options.split if options.split in splits else next(iter(splits))
    found = splits[split]
    new: Files = {(folder, is_vbb): own for (folder, is_vbb), own in found.items() if not is_vbb}
    if options.prefer_new_annotations and len(found) > len(new) == 1:
        log.info("%s: using the new annotations in %s.", path, next(iter(new))[0])
        found = new
    if len(found) > 1:
        places = [folder / ("setNN/*.vbb" if is_vbb else "*.txt") for folder, is_vbb in found]
        raise InputError(
            f"{path}: holds several sets of {split} annotations, which score differently: "
            f"{some_of(places)}. Give a folder that holds one."
        )
    [((source, is_vbb), files)] = found.items()
    read = vbb.read_vbb if is_vbb else bbgt.read_bbgt
    tables: layout.Tables = {}
    for file in track(files, "Reading", len(files)):
        if not tables.keys().isdisjoint(own := read(file)):
            raise InputError(f"{file}: another file is for the same frames. Remove one.")
        tables |= own
    frames = sorted(tables)
    table = np.concatenate([tables[frame] for frame in frames])
    class_ids, flags, track_ids = table[:, [4, 6, 7]].astype(np.int64).T
    # The official code does not load `person-fa`, which leaves those boxes background.
    kinds = [(class_ids == layout.PERSON) & (flags == 0), class_ids == layout.PERSON_FA]

    folder = source.absolute().parent.parent if source.is_file() else source.absolute()
    root, images = layout.place_images(frames, [folder.parent, folder, folder.parent.parent])
    return Annotations(
        format="caltech" if is_vbb else "caltech-text",
        source=source,
        split=split,
        root=root,
        images=images,
        image_index=index_of_tables([tables[frame] for frame in frames]),
        boxes_xyxy=table[:, :4],
        class_ids=class_ids,
        roles=np.select(kinds, [Role.PERSON, Role.BACKGROUND], Role.IGNORE),
        visibility=table[:, 5],
        visible_xyxy=table[:, 8:],
        class_names=layout.CLASS_NAMES,
        person_class=layout.PERSON,
        track_ids=track_ids if is_vbb else None,
        notes={_PARTIAL: len(frames)} if split == "test" and len(frames) != _TEST_IMAGES else {},
    )
