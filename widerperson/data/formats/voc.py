"""Pascal VOC: an XML file for each image, as LabelImg, CVAT, Label Studio and Roboflow save it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

from rawlight.paths import folders_in
from widerperson.data import classes, limits, names, splits
from widerperson.data.annotations import Annotations, Image
from widerperson.data.boxes import Notes
from widerperson.data.formats.labelled import Box, split_from
from widerperson.data.formats.registry import Format, ReadOptions, register_format
from widerperson.data.images import placing
from widerperson.data.parsing.text import read_names, start_of, unlisted
from widerperson.data.parsing.xml_files import number_of, read_xml, text_of
from widerperson.errors import InputError, some_of

_FOLDERS = ("Annotations", "annotations", "labels")
_XML = r".*\.xml"
_ROTATION = "attribute[name='rotation']/value"
_LISTS = ("ImageSets/*", "", "ImageSets", "ImageSets/Main")  # of two with one name, the later wins


@register_format
class PascalVoc(Format):
    name = "voc"
    priority = 43

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        if not (annotations := _xml_folder(folder)):
            return {}
        inside = {each.name: each for each in folders_in(annotations) if splits.is_usual(each.name)}
        return _lists(folder) or (annotations != folder and inside) or {splits.WHOLE: folder}

    def is_annotations(self, file: Path) -> bool:
        return file.suffix.lower() == ".txt" and _root_of(file) is not None

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        is_inside = splits.is_usual(path.name) and path.absolute().parent.name in _FOLDERS
        root = path.parents[1] if is_inside else _root_of(path) or path
        if not (folder := _xml_folder(root)):
            raise InputError(f"{root}: has no XML files in Annotations/.")
        found = names.files_named(folder, _XML, depth=0 if folder == root else 9)
        files = {
            names.composed(name.rpartition(".")[0]): folder / name
            for name in sorted(found, key=PurePosixPath)
        }
        if path.is_file():
            options, listed = replace(options, split=path.stem), _listed(path, files, root)
            others = files.keys() - {name for name, _ in listed}
            notes = {**unlisted(others, set(_lists(root).values()) - {path.absolute()})}
            lacking = 0 if path.stem == "test" else sum(file is None for _, file in listed)
            notes["{} listed images have no XML file, and count as showing nobody."] = lacking
        else:
            listed = [(name, file) for name, file in files.items() if file.is_relative_to(path)]
            notes = {}
        images = [_read_image(name, file) for name, file in listed]
        truth = replace(split_from(self.name, path, options, images, notes), root=root)
        usual = (root / name for name in ("JPEGImages", "images") if (root / name).is_dir())
        truth = _placed(truth, options.images or next(usual, root))
        unread = _unread_images(truth) if path.is_dir() else {}
        return replace(truth, notes={**truth.notes, **unread})


def _lists(root: Path) -> dict[str, Path]:
    """The lists of ids. Those such as `person_val.txt`, with a 1 or -1 after each, are not."""
    found, empty = dict[str, Path](), dict[str, Path]()
    for inside in _LISTS:
        for file in sorted(root.glob(f"{inside or '.'}/[!.]*.[tT][xX][tT]")):
            if inside == _LISTS[-1] or splits.is_usual(file.stem) or file.stem == "trainval":
                if not (lines := [line.split() for line in start_of(file).splitlines()[:9]]):
                    empty[file.stem] = file
                elif not all(len(line) > 1 and line[-1] in (b"1", b"0", b"-1") for line in lines):
                    found[file.stem] = file
    return found or empty


def _root_of(id_list: Path) -> Path | None:
    above = id_list.absolute().parents[:3] if id_list.is_file() else ()
    with_it = (root for root in above if id_list.absolute() in _lists(root).values())
    return next(filter(_xml_folder, with_it), None)


def _xml_folder(root: Path) -> Path | None:
    """`Annotations`, or the dataset's own folder if the files lie beside their images."""
    for name in (*_FOLDERS, ""):
        first = next(names.files_named(root / name, _XML, depth=9 if name else 0), None)
        if first and b"<annotation" in start_of(root / name / first).replace(b"<annotations", b""):
            return root / name
    return None


def _listed(id_list: Path, files: Mapping[str, Path], root: Path) -> list[tuple[str, Path | None]]:
    """Each id and its XML file. Only a held-out split has none, and Datumaro's empty images."""
    lines, known = read_names(id_list), list(files)
    # A spreadsheet turns 000041 into 41, and some lists have the images' paths.
    alike = names.look_up(list(map(names.key, lines)), list(map(names.key, known)))
    ids = []
    for line, at in zip(lines, alike, strict=True):
        name = names.composed(line.rpartition(".")[0] if names.is_image_name(line) else line)
        ids.append(name if name in files or at == -1 else known[at])
    lacking = [name for name in ids if name not in files]
    is_held_out = splits.usual_name(id_list.stem) == "test" and len(lacking) == len(ids)
    if lacking and not is_held_out and not (root / "labelmap.txt").is_file():
        raise InputError(f"{id_list}: there is no XML file for {some_of(lacking)}.")
    return [(name, files.get(name)) for name in ids]


def _read_image(name: str, file: Path | None) -> tuple[Image, list[Box]]:
    """The image is named for the file, as `filename` stays the same when both are renamed."""
    if file is None:
        return Image(name, f"{name}.jpg"), []
    content = read_xml(file, limits.MAX_TEXT_BYTES)
    if content.tag != "annotation":
        raise InputError(f"{file}: expected Pascal VOC's <annotation>, found <{content.tag}>.")
    width, height = (int(number_of(content, f"size/{s}", file, 0)) for s in ("width", "height"))
    stated = text_of(content, "filename")
    suffix = PurePosixPath(stated).suffix if names.is_image_name(stated) else ".jpg"
    first_px = 0 if text_of(content, "source/annotation") == "Unknown" else 1  # CVAT's mark
    objects = enumerate(content.findall("object"), start=1)
    return (
        Image(name, f"{name}{suffix}", (width, height) if width > 0 and height > 0 else None),
        [_box(each, f"{file}, object {number}", first_px) for number, each in objects],
    )


def _box(element: Element, place: str, first_px: int) -> Box:
    """Corners count from `first_px`. A `part`, such as a hand, is not read."""
    if not (label := text_of(element, "name")):
        raise InputError(f"{place}: has no <name>.")
    if (corners := element.find("bndbox")) is None:
        raise InputError(f"{place}: has no <bndbox>.")
    x1, y1, x2, y2 = (number_of(corners, side, place) for side in ("xmin", "ymin", "xmax", "ymax"))
    attributes = element.find("attributes")  # CVAT's
    degrees = 0 if attributes is None else number_of(attributes, _ROTATION, place, 0)
    marks = [(each.tag, each.text) for each in element]
    marks += [(text_of(a, "name"), a.findtext("value")) for a in element.iterfind("attributes/*")]
    is_ignored = classes.is_marked_to_ignore(marks)
    return Box(label, (x1 - first_px, y1 - first_px, x2, y2), place, is_ignored, degrees)


def _placed(truth: Annotations, folder: Path) -> Annotations:
    found = placing.namesakes([image.file_name for image in truth.images], folder)
    rivals = [paths for paths in found if len(paths) > 1]
    note = f"{{}} images have namesakes ({some_of(next(iter(rivals), []))}). Choose with --images."
    truth = replace(truth, notes={**truth.notes, note: len(rivals)})
    is_inside = folder.is_relative_to(truth.root)
    above = folder.relative_to(truth.root).as_posix().removeprefix(".") if is_inside else ""
    images = (
        replace(image, folder=above, file_name=paths[0] if len(paths) == 1 else image.file_name)
        for image, paths in zip(truth.images, found, strict=True)
    )
    return replace(truth, root=truth.root if is_inside else folder, images=tuple(images))


def _unread_images(truth: Annotations) -> Notes:
    read = set(map(truth.image_path, truth.images))
    beside = (file for folder in {path.parent for path in read} for file in folder.glob("[!.]*"))
    unread = sorted(f.name for f in beside if names.is_image_name(f.name) and f not in read)
    note = f"left out {{}} images that have no XML file ({some_of(unread)})."
    return {f"{note} If they show nobody, give each a file with no object.": len(unread)}
