"""Reading and writing one split of a YOLO dataset."""

import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from rawlight.writing import atomic
from widerperson.data import images, names, splits
from widerperson.data.annotations import Annotations, Image, Role
from widerperson.data.boxes import Size, areas_px2, boxes_xywh_to_xyxy
from widerperson.data.formats.labelled import Box, split_from
from widerperson.data.formats.registry import ReadOptions
from widerperson.data.formats.yolo import layout, rows
from widerperson.data.images import image_exists, seq
from widerperson.data.images.sizes import known_sizes_wh
from widerperson.data.parsing.text import Line, read_text, split_rows
from widerperson.errors import InputError, some_of
from widerperson.files import write_text
from widerperson.progress import track

log = logging.getLogger(__name__)

_SETTINGS = "".join(f"{name}: images/{name}\n" for name in splits.USUAL) + "names:\n  0: person\n"


def read_split(split: layout.Split, options: ReadOptions) -> Annotations:
    """An image with no label file shows nobody."""
    files = list(split.images.values())
    if not files or not image_exists(files[0]):
        raise InputError(
            f"{split.source}: its {split.name} split lists no images, or they are missing. YOLO's "
            "boxes are fractions of their sizes, so give their folder with --images."
        )
    sizes_wh = list(map(images.stated_size_wh, files))
    root = Path(os.path.commonpath(list(map(os.path.abspath, [split.root, *files]))))
    listed = []
    for (place, file), size_wh, labels in zip(
        split.images.items(), sizes_wh, _label_files(split), strict=True
    ):
        image_id, name = (os.path.relpath(*each) for each in ((place, split.root), (file, root)))
        image = Image(Path(image_id).as_posix(), Path(name).as_posix(), size_wh)
        listed.append((image, _boxes(labels, size_wh, split) if labels else []))
    options = replace(options, split=split.name)
    return replace(split_from("yolo", split.source, options, listed, split.labels), root=root)


def _label_files(split: layout.Split) -> list[Path | None]:
    """For each image. Unlike Ultralytics, this also takes `a.jpg.txt` and `a.TXT`."""
    folders = {folder: layout.label_folder(folder) for folder in {p.parent for p in split.images}}
    files = {
        (folder, names.composed(names.stem(file.stem))): file
        for folder in set(folders.values())
        for file in folder.glob("[!.]*.[tT][xX][tT]")
        if file.name not in layout.NAME_FILES
    }
    files = {
        (folder, names.as_before_upload(stem)): f for (folder, stem), f in files.items()
    } | files
    found = [
        files.get((folders[p.parent], names.composed(names.stem(p.stem)))) for p in split.images
    ]
    _check_none_is_anothers(split, found)
    if not any(found) and split.name != "test":
        first = next(iter(split.images))
        raise InputError(
            f"{split.source}: no image of its {split.name} split has a label file. Expected, for "
            f"example, {folders[first.parent] / first.stem}.txt."
        )
    if None in found and (strays := sorted(set(files.values()) - set(found))):
        log.warning(
            f"{split.source}: {found.count(None):,} images have no label file, and are taken to "
            f"show nobody. No image of this split is named for {some_of([s.name for s in strays])}."
        )
    return found


def _check_none_is_anothers(split: layout.Split, label_files: list[Path | None]) -> None:
    """In one folder with all the splits' images, the others' would seem to show nobody."""
    pairs = zip(split.images.items(), label_files, strict=True)
    if moved := {
        file.stem: file for (place, file), labels in pairs if file != place and not labels
    }:
        known = (each for each in split.root.rglob("*.txt") if "labels" in each.parts)
        if other := next((each for each in known if each.stem in moved), None):
            raise InputError(
                f"{moved[other.stem]}: has its labels in {other.parent}, so it is not in the "
                f"{split.name} split. Give --images a folder with a subfolder for each split."
            )


def _boxes(file: Path, size_wh: Size, split: layout.Split) -> list[Box]:
    lines = [_less_extras(line, file, split) for line in split_rows(read_text(file), file)]
    places = [f"{file}, line {number}" for number, _ in lines]
    classes, boxes_xywh = rows.parse_boxes(lines, file, size_wh)
    if split.labels and classes.max(initial=0) >= len(split.labels):
        raise InputError(
            f"{places[classes.argmax()]}: the class is {classes.max()}, but only "
            f"{len(split.labels)} are named, counted from 0."
        )
    labels = [split.labels[c] if split.labels else str(c) for c in classes.tolist()]
    return list(map(Box, labels, boxes_xywh_to_xyxy(boxes_xywh, places.__getitem__), places))


def _less_extras(line: Line, file: Path, split: layout.Split) -> Line:
    """After its box, a row may have keypoints, or the number of its track."""
    number, fields = line
    if len(fields) == 6 and not fields[5].isdecimal():
        raise InputError(
            f"{file}, line {number}: expected {rows.BOX}, but found a sixth number. If that is a "
            "score, these are detections, and the truth comes first."
        )
    return (number, fields[:5]) if split.has_keypoints or len(fields) == 6 else line


def write_split(truth: Annotations, root: Path) -> None:
    """The people as class 0, with copies of the images. `root` may have other splits."""
    split = splits.usual_name(truth.split)
    if root.suffix.lower() == ".zip":
        raise InputError(f"{root}: a YOLO dataset is a folder, not a .zip.")
    if split not in splits.USUAL:
        log.warning(f"YOLO's splits are train, val and test, so {truth.split!r} is written as val.")
        split = "val"
    settings, photos, labels = root / layout.YAML, root / "images" / split, root / "labels" / split
    is_foreign = settings.exists() and read_text(settings) != _SETTINGS
    needed = [photos, labels, settings] if is_foreign else [photos, labels]
    if taken := next(filter(Path.exists, needed), None):
        raise InputError(f"{root}: already has {taken.relative_to(root)}. Choose another folder.")
    file_names, texts = _file_names(truth), _label_texts(truth)
    with atomic(labels) as new_labels:
        new_labels.mkdir()
        for name, text in zip(file_names, texts, strict=True) if truth.labelled else ():
            (new_labels / f"{names.stem(name)}.txt").write_text(text, encoding="utf-8")
        _copy_images(truth, file_names, photos)
    write_text(settings, _SETTINGS)


def _file_names(truth: Annotations) -> list[str]:
    """Bare if those are distinct, and otherwise with the folders that tell them apart."""
    paths = [image.path for image in truth.images]
    *_, trimmed = names.from_each_shared_folder(list(map(str, paths)))
    for option in ([path.name for path in paths], [name.replace("/", "_") for name in trimmed]):
        if len({names.stem(name).casefold() for name in option}) == len(option):
            return option
    raise InputError(f"{truth.source}: two images have the same name apart from its suffix.")


def _label_texts(truth: Annotations) -> list[str]:
    sizes = known_sizes_wh(truth, range(len(truth.images)))
    if lacking := [image for at, image in enumerate(truth.images) if at not in sizes]:
        raise InputError(f"{truth.image_path(lacking[0])}: no such image, and YOLO needs its size.")
    sizes_wh = [sizes[at] for at in range(len(truth.images))]
    clipped = truth.boxes_xyxy.clip(0, np.tile(sizes_wh, 2)[truth.image_index])
    is_person = truth.roles == Role.PERSON
    is_kept = is_person & (areas_px2(clipped) > 0)
    losses = {
        "Left out {:,} ignore regions, which YOLO cannot hold. They become background, so the MR "
        "will differ.": truth.roles == Role.IGNORE,
        "Left out {:,} boxes of other objects.": truth.roles == Role.BACKGROUND,
        "Left out {:,} people with no area in their image.": is_person & ~is_kept,
        "Clipped {:,} people to their image.": is_kept & (clipped != truth.boxes_xyxy).any(axis=1),
        "YOLO has no visibility, so {:,} occluded people count as whole.": is_kept
        & (truth.visibility < 1),
    }
    for message, is_lost in losses.items():
        if is_lost.any():
            log.warning(message.format(is_lost.sum()))
    by_image = zip(truth.rows_by_image(), sizes_wh, strict=True)
    return [rows.format_boxes(clipped[own[is_kept[own]]], size_wh) for own, size_wh in by_image]


def _copy_images(truth: Annotations, file_names: list[str], folder: Path) -> None:
    """Not links, as Ultralytics rewrites any JPEG that it finds damaged."""
    sources = dict(zip(file_names, map(truth.image_path, truth.images), strict=True))
    there = {name: source for name, source in sources.items() if image_exists(source)}
    if len(there) < len(sources):
        log.warning(f"{len(sources) - len(there):,} images were not found. Put them in {folder}.")
    with atomic(folder) as temporary:
        temporary.mkdir()
        for name, source in track(there.items(), "Copying images", len(there)):
            if seq.is_frame(source):
                (temporary / name).write_bytes(seq.read_frame(source))
            else:
                shutil.copyfile(names.on_disk(source), temporary / name)
