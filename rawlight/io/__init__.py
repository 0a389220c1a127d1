"""Frames in files. The suffix chooses the format."""

from dataclasses import replace
from pathlib import Path

from rawlight.errors import InputError
from rawlight.frame import Frame
from rawlight.io import camera, dng_writing, npy, pictures, tags
from rawlight.paths import StrPath, check_exists, new_file

WRITERS = {
    ".dng": dng_writing.write_dng,
    ".npy": npy.write_npy,
    ".png": pictures.write_png,
    ".tif": pictures.write_tiff,
    ".tiff": pictures.write_tiff,
}
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".webp", ".bmp", ".gif", ".avif")


def read(path: StrPath) -> Frame:
    """Read a camera's RAW file, a 16-bit grey PNG or TIFF, or a `.npy`: `read("street.ARW")`."""
    file = Path(path).expanduser()
    check_exists(file)
    suffix = file.suffix.lower()
    if suffix in PHOTO_SUFFIXES:
        raise InputError(f"{file}: {pictures.IS_A_PHOTO}")
    if suffix == ".npy":
        frame = npy.read_npy(file)
    elif suffix == ".png" or (suffix in (".tif", ".tiff") and not tags.read_tags(file).is_raw):
        frame = pictures.read_picture(file)
    else:
        frame = camera.read_camera(file)
    return replace(frame, source=str(file))


def write(frame: Frame, path: StrPath, overwrite: bool = False) -> None:
    """Write a DNG, PNG, TIFF or `.npy` with its pattern and levels: `write(frame, "dark.dng")`."""
    file = Path(path).expanduser()
    check_suffix(file)
    with new_file(file, overwrite, Path(frame.source)) as temporary:
        WRITERS[file.suffix.lower()](frame, temporary)


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(
            f"{path}: a mosaic is written as {', '.join(WRITERS)}. For a picture to look at, run "
            "`rawlight develop` on that."
        )
