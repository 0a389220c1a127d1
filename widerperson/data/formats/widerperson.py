"""WiderPerson: `Images/`, `Annotations/` and lists of ids; and submissions of `ID.txt` files."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from widerperson.data import names
from widerperson.data.annotations import Annotations, Image, Role
from widerperson.data.boxes import (
    Floats,
    ImageId,
    Ints,
    Place,
    check_boxes,
    index_of_tables,
    refuse_rows,
)
from widerperson.data.detections import Detections, check_detections, check_total
from widerperson.data.formats.registry import Format, ReadOptions, Truth, register_format
from widerperson.data.formats.widerperson_targets import read_target_lists
from widerperson.data.parsing.bundles import is_bundle, one_for_each_image, write_texts
from widerperson.data.parsing.text import (
    format_rows,
    parse_rows,
    read_names,
    read_text,
    split_lines,
    unlisted,
)
from widerperson.errors import InputError, some_of
from widerperson.files import adding_split, write_text

log = logging.getLogger(__name__)

PEDESTRIAN, RIDER, PARTLY_VISIBLE, IGNORE_REGION, CROWD = 1, 2, 3, 4, 5
CLASS_NAMES = {
    PEDESTRIAN: "pedestrian",
    RIDER: "rider",
    PARTLY_VISIBLE: "partly visible",
    IGNORE_REGION: "ignore region",
    CROWD: "crowd",
}


@register_format
class WiderPerson(Format):
    name = protocol = "widerperson"
    detections_file = "submission.zip"
    priority = 40
    has_numeric_ids = adds_to_folders = True

    def find_splits(self, folder: Path) -> Mapping[str, Path]:
        return self._id_lists(folder) if any(folder.glob("Annotations/*.txt")) else {}

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        """A held-out split has no annotation files. Nor has one that was converted to COCO."""
        lists = self._id_lists(folder).items()
        return {name: file for name, file in lists if not file.with_suffix(".json").exists()}

    def _id_lists(self, folder: Path) -> dict[str, Path]:
        lists = filter(self.is_annotations, sorted(folder.glob("[!.]*")))
        return {file.stem: file for file in lists if file.stem.lower() != "readme"}

    def is_annotations(self, file: Path) -> bool:
        is_list = file.suffix.lower() == ".txt"
        is_beside = any(file.with_name(name).is_dir() for name in ("Annotations", "Images"))
        first = next(file.parent.glob("Annotations/[!.]*"), file) if is_list and is_beside else file
        return is_list and is_beside and first.suffix.lower() != ".xml"  # which is Pascal VOC

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        return _read_split(path, self._id_lists(path.parent).values())

    def write_annotations(self, truth: Annotations, path: Path) -> None:
        if objects := np.count_nonzero(truth.roles == Role.BACKGROUND):
            log.warning(f"Left out {objects:,} boxes of other objects, which WiderPerson lacks.")
        _write_split(truth.of_rows(truth.roles != Role.BACKGROUND), path)
        if (truth.visibility < 1).any():
            log.warning("WiderPerson's format has no visibility, so that is not kept.")

    def is_detections(self, path: Path) -> bool:
        return is_bundle(path)

    def read_detections(self, path: Path, truth: Truth, category_id: int | None) -> Detections:
        """The `.txt` files of a folder or zip. They may lie in a subfolder, all in the same."""
        found: dict[ImageId, Floats] = {}
        rows = 0
        for file, text in one_for_each_image(path):
            table, place_of = _parse_counted(text, f"{path}/{file}", "x1 y1 x2 y2 score")
            check_detections(table, place_of)
            check_total(rows := rows + len(table), path)
            found[file.stem] = table
        if not found:
            raise InputError(
                f"{path}: holds no detection files. Expected one ID.txt for each image, or "
                "for each video."
            )
        return Detections.from_images(found, source=str(path))

    def write_detections(self, detections: Detections, path: Path, truth: Truth) -> None:
        self.check_name(path)
        named = names.by_file_stem(detections, truth) if truth else detections
        names.check_distinct_stems(named.image_ids, path)
        texts = {}
        for name, rows in named.by_image().items():
            stem = f"{name:06d}" if isinstance(name, int) else names.stem(name)
            texts[f"{stem}.txt"] = _format_counted(rows)
        write_texts(texts, path)


def from_tables(
    id_list: Path, images: Sequence[Image], tables: Sequence[Floats], labelled: bool
) -> Annotations:
    """A split from each image's rows of `class x1 y1 x2 y2`."""
    table = np.concatenate(tables)
    class_ids = table[:, 0].astype(np.int64)
    return Annotations(
        format="widerperson",
        source=id_list,
        split=id_list.stem,
        root=id_list.parent,
        images=tuple(images),
        image_index=index_of_tables(tables),
        boxes_xyxy=table[:, 1:],
        class_ids=class_ids,
        roles=np.where(class_ids == PEDESTRIAN, Role.PERSON, Role.IGNORE),
        visibility=np.ones(len(table)),
        class_names=CLASS_NAMES,
        person_class=PEDESTRIAN,
        labelled=labelled,
    )


def nearest_classes(truth: Annotations) -> Ints:
    """The nearest of the five for each box, whatever its dataset."""
    ignored = {name: number for number, name in CLASS_NAMES.items() if number != PEDESTRIAN}
    ignored |= {"people group": CROWD, "people": CROWD}  # CityPersons' and Caltech's names
    named = [ignored.get(truth.class_names[c], IGNORE_REGION) for c in truth.class_ids.tolist()]
    return np.where(truth.roles == Role.PERSON, PEDESTRIAN, np.array(named, dtype=np.int64))


def _read_split(id_list: Path, every_list: Iterable[Path]) -> Annotations:
    """The split whose ids are in `id_list`, such as `WiderPerson/val.txt`.

    Only the split named `test` may come without annotation files.
    """
    root = id_list.parent
    image_files, label_files = _list(root / "Images"), _list(root / "Annotations", ".txt")
    ids = list(map(names.stem, read_names(id_list)))
    names.check_distinct(ids, id_list)
    unlabelled = [name for name in ids if names.key(name) not in label_files]
    labelled = id_list.stem != "test" or len(unlabelled) < len(ids)
    if labelled and unlabelled:
        raise InputError(
            f"{id_list}: {root / 'Annotations'} has no file for {some_of(unlabelled)} "
            f"(expected {unlabelled[0]}.jpg.txt)."
        )

    images, tables = [], []
    for name in ids:
        label_file, image_file = _pick(label_files, name), _pick(image_files, name)
        # A spreadsheet turns 000041 into 41; the files know the true spelling.
        image_id = names.stem(label_file.stem if label_file else getattr(image_file, "name", name))
        file_name = image_file.name if image_file else f"{image_id}.jpg"
        images.append(Image(image_id, f"Images/{file_name}"))
        tables.append(_read_boxes(label_file) if label_file else np.empty((0, 5)))

    others = label_files.keys() - map(names.key, ids)
    notes = unlisted(others, set(every_list) - {id_list}) if others else {}
    truth = replace(from_tables(id_list, images, tables, labelled), notes=notes)
    mat = root / "Evaluation" / f"widerperson_{id_list.stem}_info.mat"
    if labelled and mat.is_file():
        return replace(truth, target_lists=read_target_lists(mat, images, list(map(len, tables))))
    return truth


def _write_split(truth: Annotations, root: Path) -> None:
    """The list of ids and the annotation files. Images are neither written nor copied."""
    ids = [names.stem(image.file_name) for image in truth.images]
    names.check_distinct_stems(ids, truth.source)
    files = [f"Annotations/{name}.jpg.txt" for name in ids]
    if not truth.labelled and (taken := next((f for f in files if (root / f).exists()), None)):
        raise InputError(f"{root}: already has {taken}. Choose another folder.")
    with adding_split(root, truth.split) as new:
        if truth.labelled:
            table = np.column_stack([nearest_classes(truth), truth.boxes_xyxy])
            for file, rows in zip(files, truth.rows_by_image(), strict=True):
                write_text(new / file, _format_counted(table[rows]))
        write_text(new / f"{truth.split}.txt", "".join(f"{name}\n" for name in ids))


def _list(folder: Path, suffix: str | None = None) -> dict[str, list[Path]]:
    """A folder's images, or its files with `suffix`, by the key of their image's id."""
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!.]*"), key=str):
        if path.suffix.lower() == suffix if suffix else names.is_image_name(path.name):
            files.setdefault(names.key(path.stem if suffix else path.name), []).append(path)
    return files


def _pick(files: dict[str, list[Path]], name: str) -> Path | None:
    found: Sequence[Path] = files.get(names.key(name), ())
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1].name} are both for image {name}. Remove one.")
    return found[0] if found else None


def _read_boxes(path: Path) -> Floats:
    table, place_of = _parse_counted(read_text(path), path, "class x1 y1 x2 y2")
    classes = table[:, 0]
    is_unknown = classes != classes.round().clip(PEDESTRIAN, CROWD)
    refuse_rows(is_unknown, place_of, "the class is {}; expected 1 to 5", classes)
    check_boxes(table[:, 1:], place_of)
    return table


def _parse_counted(text: str, name: object, columns: str) -> tuple[Floats, Place]:
    """`parse_rows`, after a line that says how many there are."""
    lines = split_lines(text)
    line, count = next(lines, (1, []))
    if len(count) != 1 or not count[0].replace(".", "", 1).isdecimal():
        found = repr(" ".join(count)[:80]) if count else "that the file is empty"
        raise InputError(f"{name}, line {line}: expected the number of boxes, found {found}.")
    table, place_of = parse_rows(lines, name, columns)
    if float(count[0]) != len(table):
        raise InputError(
            f"{name}, line {line}: the count line says {count[0]} boxes, but {len(table)} rows "
            "follow."
        )
    return table, place_of


def _format_counted(table: Floats) -> str:
    return f"{len(table)}\n{format_rows(table)}"
