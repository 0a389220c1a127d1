"""The layout of AODRaw (Li et al., 2025): COCO files for its full RAW frames and for their slices.

The splits `train` and `test` are the frames, and `train_slices` and `test_slices` the slices.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from widerperson.data.annotations import Annotations, Image
from widerperson.data.formats.coco import Coco, read_coco
from widerperson.data.formats.registry import ReadOptions, register_format

FRAMES, SLICES = "images", "images_slice_raw"
SLICE_PX, OVERLAP_PX = 1280, 300
IGNORE = "ignore"  # the category that is a crowd region for every class
PORTRAIT = "portrait"  # a tag of our own, on an upright frame taller than wide, and on its slices
_LAST_LABELS = ("laptop", "mirror", "bed", "toilet", "wine_glass", "clock", "airplane")
_FILE = re.compile(r"(?P<split>[a-z]+)_annotations(?P<sliced>_slice_\d+_\d+)?\.json", re.I)


@register_format
class AODRaw(Coco):
    name = "aodraw"
    patterns = ()
    priority = 10
    default_splits = ("test_slices", "test")

    def find_splits(self, folder: Path) -> Mapping[str, Path]:
        """Of several slicings, the release's own is read."""
        files = sorted(folder.glob("annotations/*"), key=lambda f: (f"_{SLICE_PX}_" in f.name, f))
        splits = {split: file for file in files if (split := split_of(file))}
        return {s: file for s, file in splits.items() if not (folder / f"{s}.json").exists()}

    def guess_splits(self, folder: Path) -> Mapping[str, Path]:
        return {}

    def is_annotations(self, file: Path) -> bool:
        return split_of(file) is not None

    def read_annotations(self, path: Path, options: ReadOptions) -> Annotations:
        """What the release means by a COCO file of its own. Any other is read as it is."""
        truth = super().read_annotations(path, options)
        if not is_aodraw(truth):
            return truth
        split = split_of(truth.source) or ""
        if split.endswith("_slices"):
            file = truth.source.with_name(f"{split.removesuffix('_slices')}_annotations.json")
            frames = read_coco(file).images if file.is_file() else ()
            tags = {frame.id: _tags(frame) for frame in frames}
            images = [
                _named(image, SLICES, ".npy", tags.get(image.origin, ()))  # type: ignore[arg-type]
                for image in truth.images
            ]
        else:
            images = [_named(image, FRAMES, ".JPG", _tags(image)) for image in truth.images]
        root = truth.source.absolute().parent.parent
        return replace(truth, split=split, root=root, images=tuple(images))


def split_of(file: Path) -> str | None:
    """None for a file that is not named as the release names them."""
    match = _FILE.fullmatch(file.name)
    return match and match["split"].lower() + ("_slices" if match["sliced"] else "")


def is_aodraw(truth: Annotations) -> bool:
    """By the file's name, place and fields. The release's file names have no folder."""
    first, folder = truth.images[0].file_name, truth.source.absolute().parent
    is_placed = folder.name == "annotations" and "/" not in first and not (folder / first).exists()
    has_its_fields = any(image.tags or image.origin is not None for image in truth.images)
    return is_placed and has_its_fields and split_of(truth.source) is not None


def authors_labels(categories: Sequence[str]) -> list[str] | None:
    """The classes of the authors' checkpoints, or None if the categories are not AODRaw's.

    They have `ignore` last, and lack `cans`, which some copies of the annotations have.
    """
    names = [name for name in categories if name not in ("cans", IGNORE)]
    return [*names, IGNORE] if tuple(names[-len(_LAST_LABELS) :]) == _LAST_LABELS else None


def slice_name(frame_stem: str, size_px: int, x: int, y: int) -> str:
    """As the release names a slice.

    >>> slice_name("00000041", 1280, 980, 0)
    '00000041__1280__980___0.npy'
    """
    return f"{frame_stem}__{size_px}__{x}___{y}.npy"


def frame_stem(name: str) -> str:
    """The stem of the frame that a file is, or is a slice of."""
    return re.sub(r"__\d+__\d+___\d+$", "", PurePosixPath(name).stem)


def _named(image: Image, folder: str, suffix: str, tags: tuple[str, ...]) -> Image:
    """The release's own suffixes are not to be trusted: one file serves RAW and sRGB alike."""
    name = PurePosixPath(image.file_name).stem + suffix
    return replace(
        image, file_name=name, folder=folder, tags=tuple(dict.fromkeys(image.tags + tags))
    )


def _tags(frame: Image) -> tuple[str, ...]:
    width, height = frame.size_wh or (0, 0)
    return (*frame.tags, PORTRAIT) if height > width else frame.tags
