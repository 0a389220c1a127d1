"""The photos and videos that `detect` is given, and the names of what it makes of them."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rawlight.paths import files_under
from widerperson.data import names
from widerperson.data.images.video import is_video
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath
from widerperson.outputs import Outputs

log = logging.getLogger(__name__)

PICTURES, VIDEOS = "pictures", "videos"


def find_inputs(inputs: Sequence[StrPath], outputs: Outputs) -> list[dict[str, Path]]:
    """The photos and the videos, by their paths from the common folder.

    What an earlier run wrote is never taken for one.
    """
    kinds: dict[Path, bool] = {}  # whether each is a video
    out = outputs.folder.resolve()

    def is_output(file: Path) -> bool:
        is_inside = (real := file.resolve()).is_relative_to(out)
        return is_inside and outputs.is_own(outputs.folder / real.relative_to(out))

    for given in inputs:
        path = Path(os.path.normpath(Path(given).expanduser().absolute()))
        if not path.exists():
            raise InputError(f"{given}: no such file or folder.")
        if path.resolve().is_relative_to(out / PICTURES) or is_output(path):
            raise InputError(f"{given}: lies where the pictures are written. Choose another --out.")
        files = {file: is_video(file) for file in files_under(path) if not is_output(file)}
        known = {
            file: kind for file, kind in files.items() if kind or names.is_image_name(file.name)
        }
        if path.is_dir() and not known:
            raise InputError(
                f"{given}: holds no images ({' '.join(names.IMAGE_SUFFIXES)}) or videos."
            )
        if skipped := [file.name for file in files if file not in known]:
            log.warning(
                "%s: skipped %s: not a known kind of image or video.", given, some_of(skipped)
            )
        kinds |= known or {path: is_video(path)}
    if not kinds:
        raise InputError("Give at least one image, video or folder.")
    root = os.path.commonpath([path.parent for path in kinds])
    return [
        {path.relative_to(root).as_posix(): path for path in kinds if kinds[path] == kind}
        for kind in (False, True)
    ]


def output_names(inputs: Sequence[str], suffix: str) -> dict[str, str]:
    """A name with `suffix` for each input, all different even where the file system ignores case.

    >>> output_names(["a.png", "a.png.jpg", "b.jpg", "B.jpg"], ".jpg")
    {'a.png.jpg': 'a.png.jpg', 'b.jpg': 'b.jpg', 'B.jpg': 'B.jpg.jpg', 'a.png': 'a.png.jpg.jpg'}
    """

    def folded(name: object) -> str:
        return names.composed(str(name)).casefold()

    taken = {folded(folder) for name in inputs for folder in PurePosixPath(name).parents}
    outputs = {}
    for name in sorted(inputs, key=lambda name: not name.endswith(suffix)):
        output = name if name.endswith(suffix) else f"{name}{suffix}"
        while folded(output) in taken:
            output += suffix
        taken.add(folded(output))
        outputs[name] = output
    return outputs
