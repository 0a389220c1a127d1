"""Pascal VOC: an XML file for each image, as LabelImg, CVAT, Label Studio and Roboflow save it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

from rawlight.paths import files_under, folders_in
from widerperson.data import limits, names, splits
from widerperson.data.annotations import Annotations, Image
from widerperson.data.formats.labelled import Box, split_from
from widerperson.data.formats.registry import Format, ReadOptions, register_format
from widerperson.data.images import placing
from widerperson.data.parsing.text import read_names, start_of
from widerperson.data.parsing.xml_files import is_true, number_of, read_xml, text_of
from widerperson.errors import InputError, some_of

log = logging.getLogger(__name__)

_FOLDERS = ("Annotations", "annotations", "labels")
_ROTATION = "attribute[name='rotation']/value"
_LISTS = PurePosixPath("ImageSets", "Main")


@register_format
class PascalVoc(Format):
    name = "voc"
    priority = 43

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        if not (annotations := _xml_folder(folder)):
            return {}
        inside = {each.name: each for each in folders_in(annotations) if splits.is_usual(each.name)}
        lists = filter(self.is_annotations, sorted((folder / _LISTS).glob("[!.]*")))
        return (
            {file.stem: file for file in lists}
            or (annotations != folder and inside)
            or {splits.WHOLE: folder}
        )

    def is_annotations(self, file: Path) -> bool:
        """A list of ids, but not one such as `person_val.txt`, which has a 1 or -1 after each."""
        if file.suffix.lower() != ".txt" or file.absolute().parts[-3:-1] != _LISTS.parts:
            return False
        lines = [line.split() for line in start_of(file).splitlines()[:9]]
        return not all(len(line) > 1 and line[-1] in (b"1", b"0", b"-1") for line in lines)

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        is_inside = splits.is_usual(path.name) and path.absolute().parent.name in _FOLDERS
        root = (
            path.absolute().parents[2] if path.is_file() else path.parents[1] if is_inside else path
        )
        if not (folder := _xml_folder(root)):
            raise InputError(f"{root}: has no XML files in Annotations/.")
        found = files_under(folder) if folder != root else sorted(root.glob("[!.]*"))
        files = {
            names.composed(file.relative_to(folder).with_suffix("").as_posix()): file
            for file in found
            if file.suffix.lower() == ".xml"
        }
        if path.is_file():
            options, images = replace(options, split=path.stem), _listed(path, files)
        else:
            images = [
                _read_image(name, file) for name, file in files.items() if file.is_relative_to(path)
            ]
        truth = replace(split_from(self.name, path, options, images), root=root)
        usual = (root / name for name in ("JPEGImages", "images") if (root / name).is_dir())
        truth = _placed(truth, options.images or next(usual, root))
        if path.is_dir():
            _warn_of_unread_images(truth)
        return truth


def _xml_folder(root: Path) -> Path | None:
    """`Annotations`, or the dataset's own folder if the files lie beside their images."""
    for name, depth in (dict.fromkeys(_FOLDERS, "**/") | {"": ""}).items():
        first = next((root / name).glob(f"{depth}[!.]*.[xX][mM][lL]"), None)
        if first and b"<annotation" in start_of(first).replace(b"<annotations", b""):
            return root / name
    return None


def _listed(id_list: Path, files: Mapping[str, Path]) -> list[tuple[Image, list[Box]]]:
    """Only the split `test` may come without XML files."""
    listed = read_names(id_list)
    ids = [name.rpartition(".")[0] if names.is_image_name(name) else name for name in listed]
    known = {names.unpadded(name): name for name in files}  # a spreadsheet turns 000041 into 41
    lacking = [name for name in ids if names.unpadded(name) not in known]
    if splits.usual_name(id_list.stem) == "test" and len(lacking) == len(ids):
        return [(Image(name, f"{name}.jpg"), []) for name in ids]
    if lacking:
        raise InputError(f"{id_list}: there is no XML file for {some_of(lacking)}.")
    spelled = (name if name in files else known[names.unpadded(name)] for name in ids)
    return [_read_image(name, files[name]) for name in spelled]


def _read_image(name: str, file: Path) -> tuple[Image, list[Box]]:
    """The image is named for the file, as `filename` stays the same when both are renamed."""
    content = read_xml(file, limits.MAX_TEXT_BYTES)
    if content.tag != "annotation":
        raise InputError(f"{file}: expected Pascal VOC's <annotation>, found <{content.tag}>.")
    width, height = (int(number_of(content, f"size/{s}", file, 0)) for s in ("width", "height"))
    stated = text_of(content, "filename")
    suffix = PurePosixPath(stated).suffix if names.is_image_name(stated) else ".jpg"
    objects = enumerate(content.findall("object"), start=1)
    return (
        Image(name, f"{name}{suffix}", (width, height) if width > 0 and height > 0 else None),
        [_box(each, f"{file}, object {number}") for number, each in objects],
    )


def _box(element: Element, place: str) -> Box:
    """Corners count from 1, and include their pixel. A `part`, such as a hand, is not read."""
    if not (label := text_of(element, "name")):
        raise InputError(f"{place}: has no <name>.")
    if (corners := element.find("bndbox")) is None:
        raise InputError(f"{place}: has no <bndbox>.")
    x1, y1, x2, y2 = (number_of(corners, side, place) for side in ("xmin", "ymin", "xmax", "ymax"))
    attributes = element.find("attributes")  # CVAT's
    degrees = 0 if attributes is None else number_of(attributes, _ROTATION, place, 0)
    is_difficult = is_true(element.findtext("difficult") or element.findtext("Difficult"))
    return Box(label, (x1 - 1, y1 - 1, x2, y2), place, is_difficult, degrees)


def _placed(truth: Annotations, folder: Path) -> Annotations:
    found = placing.namesakes([image.file_name for image in truth.images], folder)
    if rivals := next((paths for paths in found if len(paths) > 1), None):
        log.warning(
            f"{folder}: {rivals[0]} and {rivals[1]} have one name. To read the images, say which "
            "folder they are in with --images."
        )
    images = map(_at, truth.images, found)
    if not folder.is_relative_to(truth.root):
        return replace(truth, root=folder, images=tuple(images))
    above = folder.relative_to(truth.root).as_posix().removeprefix(".")
    return replace(truth, images=tuple(replace(image, folder=above) for image in images))


def _warn_of_unread_images(truth: Annotations) -> None:
    read = set(map(truth.image_path, truth.images))
    beside = (file for folder in {path.parent for path in read} for file in folder.glob("[!.]*"))
    if unread := sorted(f.name for f in beside if names.is_image_name(f.name) and f not in read):
        log.warning(
            f"{truth.source}: left out {len(unread):,} images that have no XML file "
            f"({some_of(unread)}). If they show nobody, give each a file with no object."
        )


def _at(image: Image, paths: Sequence[str]) -> Image:
    return replace(image, file_name=paths[0]) if len(paths) == 1 else image
