"""Finding a split's images, which labelling tools seldom leave where their annotations say."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from rawlight.paths import folders_in
from widerperson.data import names, splits
from widerperson.data.annotations import Annotations
from widerperson.data.images import image_exists

_PROBES = 8


def beside_source(truth: Annotations) -> Annotations:
    """With its images in the usual folder that has them. If none has, it is unchanged."""
    folder = truth.source.parent
    is_inside = folder.absolute().name.lower() == "annotations"
    return under(truth, [folder, folder.absolute().parent] if is_inside else [folder]) or truth


def under(truth: Annotations, roots: Sequence[Path]) -> Annotations | None:
    """With its images in one of `roots`, its `images`, or their folder for the split.

    A name may be a path on a labelling server, of which only the end is to be found here.
    """
    best, most = None, 0
    places = [(root, folder) for root in roots for folder in _usual_folders(root, truth.split)]
    for file_names in _readings([image.file_name for image in truth.images]):
        probes = file_names[:: 1 + len(file_names) // _PROBES]
        for root, folder in places:
            if (count := sum(image_exists(root / folder / name) for name in probes)) > most:
                best, most = (root, folder, file_names), count
        if most == len(probes):
            break
    if best is None:
        return None
    root, folder, file_names = best
    images = (
        image
        if (image.folder, image.file_name) == (folder, name)
        else replace(image, folder=folder, file_name=name)
        for image, name in zip(truth.images, file_names, strict=True)
    )
    return replace(truth, root=root, images=tuple(images))


def images_under(folder: Path) -> list[str]:
    """The paths from `folder` of the pictures at any depth, sorted, less the hidden ones."""
    return sorted(filter(names.is_image_name, names.files_named(folder, ".*")))


def namesakes(wanted: Sequence[str], folder: Path) -> list[list[str]]:
    """For each path, the pictures under `folder` that end most like it, whatever their suffix."""
    by_stem = defaultdict(list)
    for path in images_under(folder):
        by_stem[names.composed(names.stem(path))].append(path)
    found = []
    for path in wanted:
        likeness = {p: _likeness(p, path) for p in by_stem[names.composed(names.stem(path))]}
        found.append([each for each in likeness if likeness[each] == max(likeness.values())])
    return found


def _likeness(first: str, second: str) -> tuple[int, bool]:
    """How many folders two paths end in alike, and then whether their suffixes are the same."""
    a, b = PurePosixPath(first), PurePosixPath(second)
    pairs = zip(a.parent.parts[::-1], b.parent.parts[::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))), a.suffix == b.suffix


def _usual_folders(root: Path, split: str) -> list[str]:
    """From `root`. The split's own come before `images`, which may hold another's namesakes."""

    def inside(folder: Path, name: str) -> list[str]:
        spelled = (each for each in folders_in(folder) if splits.usual_name(each.name) == name)
        return [name] if (folder / name).is_dir() else [each.name for each in spelled]

    shared = [name for name in ("images", "Images", "JPEGImages") if (root / name).is_dir()]
    own = [f"{name}/{each}" for name in shared for each in inside(root / name, split)]
    own += [f"{each}{end}" for each in inside(root, split) for end in ("", "/images")]
    return ["", *own, *shared]


def _readings(file_names: list[str]) -> Iterator[list[str]]:
    yield from names.from_each_shared_folder(file_names)
    bare = [name.rpartition("/")[2] for name in file_names]
    for reading in (bare, list(map(names.as_before_upload, bare))):
        if len(set(reading)) == len(reading):
            yield reading
    if not any(map(names.is_image_name, file_names)):  # as CVAT names a video's frames
        yield from ([name + suffix for name in file_names] for suffix in (".png", ".PNG", ".jpg"))
