"""Choosing the reader from the path."""

from pathlib import Path

from widerperson.data.coco import read_coco
from widerperson.data.coco_results import read_coco_results
from widerperson.data.model import Annotations, Detections
from widerperson.data.release import is_release, read_release
from widerperson.data.submission import read_submission
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath


def read_annotations(
    path: StrPath, split: str | None = None, person_category: str | None = None
) -> Annotations:
    """Read a split (default `val`) of a dataset's folder, or the one split that a file holds."""
    source = _existing(path)
    if source.is_dir():
        source = _split_file(source, split or "val")
    elif split and split not in source.stem:
        raise InputError(f"{source}: is one split. To read {split!r}, give the dataset's folder.")
    if source.suffix.lower() == ".json":
        return read_coco(source, person_category)
    if source.suffix.lower() == ".txt" and is_release(source.parent):
        return read_release(source)
    hint = "Unpack it first." if source.suffix.lower() == ".zip" else ""
    raise InputError(
        f"{source}: expected a dataset's folder, a COCO .json, or a list of ids beside "
        f"WiderPerson's Annotations/. {hint}"
    )


def read_detections(
    path: StrPath, truth: Annotations | None = None, category_id: int | None = None
) -> Detections:
    """Read a submission folder or zip, or COCO results (see `read_coco_results` for the rest)."""
    source = _existing(path)
    if source.is_dir() or source.suffix.lower() == ".zip":
        return read_submission(source)
    if source.suffix.lower() == ".json":
        return read_coco_results(source, truth, category_id)
    raise InputError(f"{source}: expected a folder or .zip of ID.txt files, or COCO results .json.")


def has_split(root: StrPath, split: str) -> bool:
    return split in _splits(Path(root).expanduser())


def _split_file(root: Path, split: str) -> Path:
    splits = _splits(root)
    if split not in splits:
        others = f", only {some_of(splits, shown=6)}" if splits else ""
        raise InputError(
            f"{root}: has no {split!r} split{others}. Expected WiderPerson's {split}.txt beside "
            f"Annotations/, or COCO's {split}.json."
        )
    return splits[split]


def _splits(root: Path) -> dict[str, Path]:
    files = sorted(root.glob("[!.]*"))
    splits = {file.stem: file for file in files if file.suffix.lower() == ".json"}
    lists = [
        file for file in files if file.suffix.lower() == ".txt" and file.stem.lower() != "readme"
    ]
    # Where both are present the release is the original, and the JSON a conversion of it.
    if is_release(root) and (not splits or any(root.glob("Annotations/*.txt"))):
        splits |= {file.stem: file for file in lists}
    folders = [file for file in files if file.is_dir() and file.name != "__MACOSX"]
    if not splits and len(folders) == 1 and not folders[0].is_symlink():
        return _splits(folders[0])  # unpacking an archive often adds a folder on top
    return splits


def _existing(path: StrPath) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{path}: no such file or folder.")
    return found
