"""MOTChallenge's detections and tracks: a `SEQUENCE.txt`, or a `det/det.txt`, for each sequence."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from widerperson.data import limits, names
from widerperson.data.annotations import Annotations, Image
from widerperson.data.boxes import Floats, Ints
from widerperson.data.detections import Detections
from widerperson.data.formats.mot import rows
from widerperson.data.formats.mot.sequences import FRAMES
from widerperson.data.parsing.bundles import first_fields_in, is_bundle, read_texts, text_names
from widerperson.data.parsing.categories import Candidates
from widerperson.data.parsing.text import first_fields, read_text, start_of
from widerperson.errors import InputError, some_of

_PUBLIC = ("det", "det.txt")


def is_mot_results(path: Path) -> bool:
    """By the width of the first row."""
    if is_bundle(path):
        return len(first_fields_in(path)) >= rows.LEAST_COLUMNS
    is_table = path.suffix.lower() in (".txt", ".csv")
    fields = first_fields(start_of(path)) if is_table else []
    return path.name == _PUBLIC[1] or len(fields) >= rows.LEAST_COLUMNS


def read_results(path: Path, truth: Annotations | None, category_id: int | None) -> Detections:
    """A frame with no row is one that the detections do not mention."""
    known, found = _frames_by_sequence(truth), Candidates(path)
    seen: dict[str, PurePath] = {}
    texts, copies, has_classes = list(_texts(path)), 0, False
    given = {name for name, _, _ in texts}
    for name, file, text in texts:
        sequence = _sequence_named(name, known, file, not is_bundle(path)) if truth else name
        if name != sequence and sequence in given and rows.video_of(name) != name:
            copies += 1
            continue
        if (twin := seen.setdefault(sequence, file)) is not file:
            raise InputError(f"{twin} and {file} are both for {sequence}. Give only one.")
        own = rows.parse(text, file, "score class y z")
        used = own.frames.tolist()
        unknown = (f"{sequence}/{FRAMES}/{frame:06d}.jpg" for frame in sorted(set(used)))
        frames = known.get(sequence) or [Image(each, each) for each in unknown]
        numbers = rows.frame_numbers([image.file_name for image in frames], 0 in used)
        ids = {number: image.id for number, image in zip(numbers, frames, strict=True)}
        if strangers := sorted(set(used) - ids.keys()):
            raise InputError(
                f"{file}: has frames that {sequence} lacks: {some_of(strangers)}. Its frames count "
                f"from {numbers[0]} to {numbers[-1]}."
            )
        scores, classes = _scores_and_classes(own.further)
        has_classes |= bool((classes != -1).any())
        images = found.positions([ids[frame] for frame in used])
        found.add(images, classes, own.boxes_xyxy, scores)
    people = found.people(list(found.images), truth, category_id if has_classes else None)
    note = "left out {} files for the other copies of a video, which MOT17 has."
    return replace(people, notes={**people.notes, note: copies})


def _scores_and_classes(further: Floats) -> tuple[Floats, Ints]:
    """Trackers differ in what follows the box. A class is -1 where they give none.

    MOTChallenge has `score x y z`. Others write `score class`, `class score` or `1 class score`.

    >>> _scores_and_classes(np.array([[1, 2, 0.9]]))
    (array([0.9]), array([2]))
    """
    columns = np.hstack([further, np.full((len(further), 2), -1)]).T[:3]
    is_whole = (columns == columns.round()).all(axis=1)
    are_scores = ~is_whole & ((columns >= 0) & (columns <= 1)).all(axis=1)
    score_at = int(are_scores.argmax()) if is_whole[0] else 0
    class_at = 0 if score_at == 1 else 1
    classes = columns[class_at] if is_whole[class_at] else np.full(len(further), -1)
    return columns[score_at], classes.astype(np.int64)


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


def _frames_by_sequence(truth: Annotations | None) -> dict[str, list[Image]]:
    """In order. A numbered image's sequence is its folder, or the one above `img1`."""
    known = defaultdict(list)
    for image in sorted(truth.images if truth else (), key=lambda i: names.in_order(i.file_name)):
        if isinstance(image.video, str):
            known[image.video].append(image)
        elif image.path.stem.isdecimal():
            folder = image.path.parent
            known[(folder.parent if folder.name == FRAMES else folder).name].append(image)
    return known


def _sequence_named(name: str, known: Collection[str], file: PurePath, is_alone: bool) -> str:
    """`MOT17-05` is also `MOT17-05-FRCNN`. One file for one sequence may have any other name."""
    alike = [
        each
        for each in known
        if each.startswith(f"{name}-")
        or name.startswith((f"{each}-", f"{each}."))
        or rows.video_of(each) == rows.video_of(name)
    ]
    if is_alone and not re.match(r"MOT\d", name):
        alike = alike or list(known)
    if name in known or len(alike) == 1:
        return name if name in known else alike[0]
    raise InputError(
        f"{file}: has MOTChallenge's rows, so it must be named for one sequence of the truth. "
        f"That has {some_of(known) or 'no numbered frames'}."
    )
