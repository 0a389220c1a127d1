"""MOTChallenge's detections and tracks: a `SEQUENCE.txt`, or a `det/det.txt`, for each sequence."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

import numpy as np

from widerperson.data import limits
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import Floats, ImageId, group_rows
from widerperson.data.detections import Detections
from widerperson.data.formats.mot import rows
from widerperson.data.formats.mot.sequences import FRAMES
from widerperson.data.parsing.bundles import first_fields, is_bundle, read_texts, text_names
from widerperson.data.parsing.text import read_text, split_lines, start_of
from widerperson.errors import InputError, some_of

_PUBLIC = ("det", "det.txt")


def is_mot_results(path: Path) -> bool:
    """By the width of the first row."""
    if is_bundle(path):
        return len(first_fields(path)) >= rows.LEAST_COLUMNS
    is_table = path.suffix.lower() in (".txt", ".csv")
    lines = split_lines(start_of(path).decode(errors="replace")) if is_table else []
    return path.name == _PUBLIC[1] or (bool(lines) and len(lines[0][1]) >= rows.LEAST_COLUMNS)


def read_results(path: Path, truth: Annotations | None) -> Detections:
    """Every frame of a sequence that has a file counts as seen, with or without rows."""
    known, found = _frames_by_sequence(truth), dict[ImageId, Floats]()
    seen: dict[str, PurePath] = {}
    for name, file, text in _texts(path):
        sequence = (
            _sequence_named(name, known, file, is_alone=not is_bundle(path)) if truth else name
        )
        if (twin := seen.setdefault(sequence, file)) is not file:
            raise InputError(f"{twin} and {file} are both for {sequence}. Give only one.")
        own = rows.parse(text, file, "score x y z")
        table = np.column_stack([own.boxes_xyxy, own.further[:, 0]])
        last = int(own.frames.max(initial=0))
        frames = known.get(sequence) or {
            frame: f"{sequence}/{FRAMES}/{frame:06d}.jpg" for frame in range(1, last + 1)
        }
        if strangers := sorted(set(own.frames.tolist()) - frames.keys()):
            raise InputError(f"{file}: has frames that {sequence} lacks: {some_of(strangers)}.")
        groups = group_rows(own.frames, max(frames, default=0) + 1)
        found |= {image_id: table[groups[frame]] for frame, image_id in frames.items()}
    return Detections.from_images(found, str(path))


def _texts(path: Path) -> Iterator[tuple[str, PurePath, str]]:
    """Each sequence's name, file and rows. In a dataset's folder, only `det.txt` is detections."""
    if not is_bundle(path):
        yield _name(path.absolute()), path, read_text(path, limits.MAX_VIDEO_TEXT_BYTES)
        return
    is_dataset = any(file.parts[-2:-1] in [("det",), ("gt",)] for file in text_names(path))
    for file, text in read_texts(path, limits.MAX_VIDEO_TEXT_BYTES):
        if file.name.endswith("_summary.txt"):  # which TrackEval leaves there
            continue
        if file.parts[-2:] == _PUBLIC or not is_dataset:
            yield _name(path.absolute() / file), path / file, text
        elif file.name == "gt.txt" and not (path / file.parent.parent).joinpath(*_PUBLIC).exists():
            raise InputError(f"{path / file}: is annotations, with no det/det.txt beside it.")


def _name(file: PurePath) -> str:
    return file.parts[-3] if file.parts[-2:] == _PUBLIC else file.stem


def _frames_by_sequence(truth: Annotations | None) -> dict[str, dict[int, ImageId]]:
    """Each numbered image's id. Its sequence is its folder, or the one above `img1`."""
    known: dict[str, dict[int, ImageId]] = defaultdict(dict)
    for image in truth.images if truth else ():
        if image.path.stem.isdecimal() and int(image.path.stem) <= rows.MAX_FRAME:
            folder = image.path.parent
            own = image.video if isinstance(image.video, str) else None
            name = own or (folder.parent if folder.name == FRAMES else folder).name
            known[name][int(image.path.stem)] = image.id
    return known


def _sequence_named(name: str, known: Collection[str], file: PurePath, is_alone: bool) -> str:
    """`MOT17-05` is also `MOT17-05-FRCNN`. One file for one sequence may have any other name."""
    alike = [
        each
        for each in known
        if each.startswith(f"{name}-") or name.startswith((f"{each}-", f"{each}."))
    ]
    if is_alone and not re.match(r"MOT\d", name):
        alike = alike or list(known)
    if name in known or len(alike) == 1:
        return name if name in known else alike[0]
    raise InputError(
        f"{file}: has MOTChallenge's rows, so it must be named for one sequence of the truth. "
        f"That has {some_of(known) or 'no numbered frames'}."
    )
