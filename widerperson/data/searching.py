"""Finding the splits in a dataset's folder, in whichever registered format they are."""

from pathlib import Path

from rawlight.paths import folders_in
from widerperson.data import splits
from widerperson.data.formats.registry import Format, by_priority
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath

Splits = dict[str, tuple[Format, Path]]
OWN_FORMAT = "A format of your own must recognise it, and be registered by an --import."
_LISTS = ("", "ImageSets/", "ImageSets/*/", "splits/")  # where lists of images are kept


def find_splits(root: StrPath) -> Splits:
    """The format and the file of each split in a dataset's folder."""
    folder = Path(root).expanduser()
    found = _search(folder, guess=False)
    return found if any(map(splits.is_usual, found)) else _search(folder, guess=True) | found


def is_one_split(root: StrPath) -> bool:
    """Whether a folder has nothing but training images, or is not divided at all."""
    found = find_splits(root)
    return ("train" in found and "val" not in found) or _whole(found) is not None


def find_split(folder: Path, wanted: str | None) -> tuple[str, Format, Path]:
    """A split's name, format and file. A dataset that is not divided is any split asked for."""
    for guess in (False, True):
        found = _search(folder, guess)
        name = wanted or default_split(found)
        if (name := name if name in found else splits.usual_name(name)) in found:
            return name, *found[name]
    found = find_splits(folder)
    if (whole := _whole(found)) and name in splits.USUAL:
        lists = (file for inside in _LISTS for file in sorted(folder.glob(f"{inside}*.txt")))
        if unread := next((f for f in lists if splits.is_usual(splits.of_file(f))), None):
            raise InputError(
                f"{unread}: lists a split, but the {found[whole][0].name} format has no lists. "
                "Give each split its own annotations, or remove the list to read them as one."
            )
        return name if wanted else whole, *found[whole]
    if wanted and (whole := _whole(inner := find_splits(folder / wanted))):  # DanceTrack's train1
        return wanted, *inner[whole]
    if found:
        advice = "" if wanted else " Choose one with --split."
        raise InputError(f"{folder}: has no {name!r} split, only {some_of(found, 6)}.{advice}")
    entries = sorted(f"{f.name}/" if f.is_dir() else f.name for f in folder.glob("[!.]*"))
    raise InputError(
        f"{folder}: has no {name!r} split, nor any other in a known format. It holds "
        f"{some_of(entries, 6) or 'nothing'}. "
        f"Expected COCO's {name}.json or annotations/instances_{name}.json, YOLO's data.yaml, "
        "Pascal VOC's Annotations/, MOTChallenge's gt/gt.txt, an export from CVAT, Label Studio "
        f"or Roboflow, or a benchmark as it is released. {OWN_FORMAT}"
    )


def _search(root: Path, guess: bool) -> Splits:
    if not root.is_dir():
        return {}
    found: Splits = {}
    for each in reversed(by_priority()):
        own = each.guess_splits(root) if guess else each.find_splits(root)
        found |= {name: (each, file) for name, file in splits.by_usual_name(own).items()}
    if any(map(splits.is_usual, found)):
        return found
    folders = folders_in(root)
    # Roboflow and MOTChallenge have a dataset that is not divided in each split's folder.
    inner = {each.name: _search(each, guess) for each in folders if splits.is_usual(each.name)}
    found |= splits.by_usual_name(
        {name: own[whole] for name, own in inner.items() if (whole := _whole(own))}
    )
    if not found and len(folders) == 1 and not folders[0].is_symlink():
        return _search(folders[0], guess)  # unpacking an archive often adds a folder on top
    return found


def _whole(found: Splits) -> str | None:
    """The name of the only split, unless that is for training or for testing."""
    if not found or not all(map(splits.has_no_purpose, found)):
        return None
    highest = max(each.priority for each, _ in found.values())
    names = [name for name, (each, _) in found.items() if each.priority == highest]
    return names[0] if len(names) == 1 else None


def default_split(found: Splits) -> str:
    owners = {name: each for name, (each, _) in found.items()}
    usual = (n for each in owners.values() for n in each.default_splits if owners.get(n) is each)
    return "val" if "val" in found else next(usual, "val")
