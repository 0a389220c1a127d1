"""The names of a dataset's splits."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import TypeVar

T = TypeVar("T")

USUAL = ("train", "val", "test")
WHOLE = "all"  # for a dataset that is not divided
_SPELLING = re.compile(r"(train|val|test)(ing|id|idation)?[-_]?(\d{4})?", re.I)


def usual_name(name: str) -> str:
    """`train`, `val` or `test` for their other spellings. Any other name is unchanged.

    >>> [usual_name(name) for name in ("Train", "valid", "Validation", "val2017", "trainval")]
    ['train', 'val', 'val', 'val', 'trainval']
    """
    return match[1].lower() if (match := _SPELLING.fullmatch(name)) else name


def is_usual(name: str) -> bool:
    return usual_name(name) in USUAL


def has_no_purpose(name: str) -> bool:
    """Whether a name says nothing of training or testing, as `default` or `result` does."""
    return not re.search(rf"(?<![a-z])({'|'.join(USUAL)})", name, re.I)


def by_usual_name(splits: Mapping[str, T]) -> dict[str, T]:
    """Two that would share a name keep their own.

    >>> by_usual_name({"Train": 1, "val2014": 2, "val2017": 3})
    {'train': 1, 'val2014': 2, 'val2017': 3}
    """
    times = Counter(map(usual_name, splits))
    return {
        usual_name(name) if times[usual_name(name)] == 1 else name: split
        for name, split in splits.items()
    }


def of_file(annotation_file: PurePath) -> str:
    """The split in a file's name, less what releases and labelling tools add to it.

    >>> [of_file(PurePath(f)) for f in ("val_gt.json", "anno_train.mat", "instances_val2017.json")]
    ['val', 'train', 'val2017']
    """
    name = re.sub(
        "^(anno|annotation|instances|image_info|autosplit)_|_gt$", "", annotation_file.stem
    )
    return WHOLE if name == "_annotations.coco" else name


def dataset_name(given: str | os.PathLike[str]) -> str:
    """That of its folder, from the path of that or of an annotation file in it.

    >>> dataset_name("data/CityPersons/annotations/"), dataset_name("data/MOT20/train")
    ('CityPersons', 'MOT20')
    """
    path = Path(os.path.normpath(Path(given).expanduser().absolute()))
    folders = path.parent.parts if path.is_file() else path.parts
    telling = (name for name in reversed(folders) if not is_usual(name))
    return next(name for name in telling if name.lower() not in ("annotations", "gt", "labels"))
