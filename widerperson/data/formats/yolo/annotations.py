"""Reading and writing one split of a YOLO dataset."""

import logging
import os
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from widerperson.data import images, names, splits
from widerperson.data.annotations import Annotations, Image, Role
from widerperson.data.boxes import areas_px2, refuse_rows
from widerperson.data.formats.labelled import Box, split_from
from widerperson.data.formats.registry import ReadOptions
from widerperson.data.formats.yolo import layout, rows
from widerperson.data.images import image_exists, seq
from widerperson.data.images.sizes import known_sizes_wh
from widerperson.data.parsing.text import read_text, start_of
from widerperson.errors import InputError, some_of
from widerperson.files import adding_split, write_text
from widerperson.progress import track

log = logging.getLogger(__name__)

_LABEL = re.compile(rb'"?\d+(\.0*)?"?[ \t,;]+"?[-\d.]|$')  # how a label file starts
_SETTINGS = "".join(f"{name}: images/{name}\n" for name in splits.USUAL) + "names:\n  0: person\n"


def read_split(split: layout.Split, options: ReadOptions) -> Annotations:
    """An image with no label file shows nobody."""
    pictures = list(dict.fromkeys(layout.pictures(split, options.images)))
    if not pictures or not image_exists(pictures[0].folder / pictures[0].name):
        raise InputError(
            f"{split.source}: its {split.name} split lists no images, or they are missing. YOLO's "
            "boxes are fractions of their sizes, so give their folder with --images."
        )
    files = _label_files(split, pictures)
    sizes_wh, texts = [], []
    for picture, file in track(zip(pictures, files, strict=True), "Reading labels", len(files)):
        sizes_wh.append(images.stated_size_wh(picture.folder / picture.name))
        texts.append((str(file), read_text(file) if file else ""))
    own = rows.parse(texts, sizes_wh, has_keypoints=split.has_keypoints)
    if split.labels:
        fault = f"the class is {{}}, but only {len(split.labels)} are named, counted from 0"
        refuse_rows(own.classes >= len(split.labels), own.place_of, fault, own.classes)
    boxes: list[list[Box]] = [[] for _ in pictures]
    columns = (own.file_index, own.classes, own.boxes_xyxy)
    for at, number, xyxy in zip(*(column.tolist() for column in columns), strict=True):
        boxes[at].append(Box(split.labels[number] if split.labels else str(number), xyxy, ""))

    folders = {split.root, *(each.folder for each in pictures)}
    root = Path(os.path.commonpath(list(map(os.path.abspath, folders))))
    ids = {place: _path_from(split.root, place) for place in {each.place for each in pictures}}
    paths = {folder: _path_from(root, folder) for folder in folders}
    listed = [
        Image(ids[place] + name, paths[folder] + name, size_wh)
        for (place, folder, name), size_wh in zip(pictures, sizes_wh, strict=True)
    ]
    lacking = files.count(None) if any(files) else 0
    notes = {"{} images have no label file, and count as showing nobody.": lacking}
    options, labelled = replace(options, split=split.name), list(zip(listed, boxes, strict=True))
    truth = split_from("yolo", split.source, options, labelled, notes, split.labels)
    return replace(truth, root=root)


def _label_files(split: layout.Split, pictures: list[layout.Picture]) -> list[Path | None]:
    """For each image. Unlike Ultralytics, this also takes `a.jpg.txt` and `a.TXT`."""
    folders = {place: layout.label_folder(place) for place in {each.place for each in pictures}}
    # A subfolder's images may all be missing. Beside the images, a subfolder may be anything.
    tops = {layout.label_folder(place) for place in split.places if place.is_dir()}
    depths = dict.fromkeys(folders.values(), 0) | dict.fromkeys(tops - set(split.places), 9)
    texts = {top / n for top in depths for n in names.files_named(top, r".*\.txt", depths[top])}
    files = {(file.parent, _stem(file.stem)): file for file in texts}
    wanted = [(folders[each.place], _stem(each.name)) for each in pictures]
    if files.keys().isdisjoint(wanted):  # Label Studio renames the photos that are uploaded
        files = {(f, names.as_before_upload(stem)): file for (f, stem), file in files.items()}
    found = list(map(files.get, wanted))
    if not any(found) and split.name != "test":
        raise InputError(
            f"{split.source}: no image of its {split.name} split has a label file. Expected, for "
            f"example, {Path(*wanted[0])}.txt."
        )
    _check_pairs(split, list(zip(pictures, found, strict=True)), texts)
    return found


def _check_pairs(
    split: layout.Split, pairs: list[tuple[layout.Picture, Path | None]], label_files: set[Path]
) -> None:
    """Refuse a label file that serves no image or two, and an image that is another split's."""
    times = Counter(file for _, file in pairs if file)
    if shared := [file for file in times if times[file] > 1]:
        raise InputError(f"{shared[0]}: several images have its name. Rename all but one.")
    if others := sorted(label_files - times.keys()):
        # Where lists divide one folder, the other splits' labels have their images there.
        beside = (file for folder in {p.folder for p, _ in pairs} for file in folder.iterdir())
        unlisted = {_stem(file.name) for file in beside if names.is_image_name(file.name)}
        unlisted -= {_stem(picture.name) for picture, _ in pairs}
        left = [f for f in others if _stem(f.stem) not in unlisted and _LABEL.match(start_of(f))]
        if left:
            raise InputError(
                f"{split.source}: {len(left):,} label files are left over ({some_of(left)}), so "
                "their people would be lost. Restore their images, or remove them."
            )
    if moved := {_stem(p.name) for p, file in pairs if p.place != p.folder and not file}:
        known = (each for each in split.root.rglob("*.txt") if "labels" in each.parts)
        if other := next((each for each in known if each.stem in moved), None):
            raise InputError(
                f"{other}: is for an image that is not in the {split.name} split. Give --images a "
                "folder with a subfolder for each split."
            )


def _stem(name: str) -> str:
    return names.composed(names.stem(names.stem(name)))


def _path_from(root: Path, folder: Path) -> str:
    """Which ends in a slash, unless it is empty."""
    return f"{Path(os.path.relpath(folder, root)).as_posix()}/".removeprefix("./")


def write_split(truth: Annotations, root: Path) -> None:
    """The people as class 0, with copies of the images. `root` may have other splits."""
    split = splits.usual_name(truth.split)
    if split not in splits.USUAL:
        log.warning(f"YOLO's splits are train, val and test, so {truth.split!r} is written as val.")
        split = "val"
    if (root / "labels" / split).exists() and (root / layout.YAML).exists():  # before the copying
        raise InputError(f"{root}: already has labels/{split}. Choose another folder.")
    file_names, texts = _file_names(truth), _label_texts(truth)
    with adding_split(root, split) as new:
        (labels := new / "labels" / split).mkdir(parents=True)
        for name, text in zip(file_names, texts, strict=True) if truth.labelled else ():
            (labels / f"{names.stem(name)}.txt").write_text(text, encoding="utf-8")
        if absent := _copy_images(truth, file_names, new / "images" / split):
            log.warning(f"{absent:,} images were not found. Put them in {root / 'images' / split}.")
        write_text(new / layout.YAML, _SETTINGS)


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


def _copy_images(truth: Annotations, file_names: list[str], folder: Path) -> int:
    """Returns how many are missing. Not links, as Ultralytics rewrites JPEGs that seem damaged."""
    sources = dict(zip(file_names, map(truth.image_path, truth.images), strict=True))
    there = {name: source for name, source in sources.items() if image_exists(source)}
    folder.mkdir(parents=True)
    for name, source in track(there.items(), "Copying images", len(there)):
        if seq.is_frame(source):
            (folder / name).write_bytes(seq.read_frame(source))
        else:
            shutil.copyfile(names.on_disk(source), folder / name)
    return len(sources) - len(there)
