"""The RAW frame behind each annotated image, turned and cropped so that the boxes fit it."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from rawlight import Frame
from rawlight.folders import RAW_SUFFIXES
from rawlight.jobs import Camera
from widerperson.data import names
from widerperson.data.annotations import Annotations, Image
from widerperson.data.formats import aodraw
from widerperson.data.images import exif_of, image_exists, is_deep_grey, stated_size_wh
from widerperson.data.raw.iso_table import listed_isos
from widerperson.errors import InputError

_MOSAIC_SUFFIXES = (*RAW_SUFFIXES, ".npy")
# Of a frame's sides. A camera's JPEG trims one by a few percent, and the other perhaps to 16:9.
_MIN_SHARES = (0.6, 0.96)


@dataclass(frozen=True)
class Mosaic:
    """Where one image's mosaic is, and what else says something of it."""

    path: Path
    size_wh: tuple[int, int] | None = None  # as annotated
    jpeg: Path | None = None  # AODRaw's, whose EXIF has the orientation and the ISO
    is_slice: bool = False
    original: Path | None = None  # the frame that a slice was cut from
    iso: float | None = None  # from a side table
    is_portrait: bool = False  # as its frame is annotated

    def read(self, camera: Camera) -> Frame:
        """Upright, and of the annotated size."""
        frame = replace(camera, iso=None).read(self.path)
        if not self.is_slice:
            frame = self._fitted(frame)
        elif self.size_wh not in (None, frame.mosaic_dn.shape[::-1]):
            raise self._misfit(frame)
        elif self.original:
            stated = _stated_by(replace(self, path=self.original, is_slice=False, size_wh=None))
            if frame.is_ours:  # darkened, perhaps at another gain
                stated = replace(frame, cfa=stated.cfa, colour=stated.colour)
            frame = replace(stated, mosaic_dn=frame.mosaic_dn, source=frame.source)
        iso = self.iso or frame.iso or (exif_of(self.jpeg)[1] if self.jpeg else None)
        return replace(frame, iso=iso or camera.iso)

    def _fitted(self, frame: Frame) -> Frame:
        size_wh, shown_wh = self.size_wh, None
        if self.jpeg:
            orientation, shown_wh = self._as_jpeg_shows(frame, self.jpeg)
            frame = replace(frame, orientation=orientation, crop_xywh=None)
            size_wh = size_wh or shown_wh
        own = frame.upright()
        if size_wh is None or own.mosaic_dn.shape[::-1] == size_wh:
            return own
        whole = replace(frame, crop_xywh=None).upright() if frame.crop_xywh else own
        narrower, wider = sorted(np.divide(size_wh, whole.mosaic_dn.shape[::-1]))
        is_trimmed = _MIN_SHARES[0] <= narrower and _MIN_SHARES[1] <= wider
        if wider > 1 or not (is_trimmed or shown_wh == size_wh):
            raise self._misfit(own)
        return whole.upright(size_wh)

    def _as_jpeg_shows(self, frame: Frame, jpeg: Path) -> tuple[int, tuple[int, int]]:
        """The frame's orientation, and its upright size.

        Some portrait JPEGs state no orientation. AODRaw's slicer takes that for EXIF 8, and so do
        we, unless the RAW file says which side is up.
        """
        orientation, (width, height) = exif_of(jpeg)[0], stated_size_wh(jpeg)
        rows, columns = frame.mosaic_dn.shape
        if orientation == 1 and columns > rows and (self.is_portrait or height > width):
            turn = frame.orientation if frame.orientation > 4 else 8
            return turn, (min(width, height), max(width, height))
        return orientation, (width, height)

    def _misfit(self, frame: Frame) -> InputError:
        (height, width), size_wh = frame.mosaic_dn.shape, self.size_wh or ()
        return InputError(
            f"{self.path}: is {width}x{height} upright, but annotated as "
            f"{'x'.join(map(str, size_wh))}. Boxes must be for the camera's full-size picture."
        )


@lru_cache(maxsize=2**14)
def _stated_by(original: Mosaic) -> Frame:
    """All that a full frame's file says, for its slices, which say nothing."""
    return replace(original.read(Camera()), mosaic_dn=None)


def find_mosaics(truth: Annotations, iso_table: Path | None = None) -> list[Mosaic] | None:
    """Each image's, or None for a dataset of photos.

    A mosaic is the file that the annotations name, or a RAW file of that name with another suffix.
    """
    listing, is_released = cache(_files_by_stem), aodraw.is_aodraw(truth)

    def beside(path: Path, suffixes: tuple[str, ...]) -> Path | None:
        files = listing(path.parent).get(names.composed(path.stem).lower(), [])
        return min((f for f in files if f.suffix.lower() in suffixes), default=None)

    def described(image: Image, path: Path, iso: float | None) -> Mosaic:
        if not is_released:
            return Mosaic(path, image.size_wh, iso=iso)
        frame = truth.root / aodraw.FRAMES / f"{aodraw.frame_stem(path.name)}.JPG"
        is_slice = image.folder == aodraw.SLICES
        original = beside(frame, RAW_SUFFIXES) if is_slice else None
        jpeg, is_portrait = beside(frame, (".jpg",)), aodraw.PORTRAIT in image.tags
        return Mosaic(path, image.size_wh, jpeg, is_slice, original, iso, is_portrait)

    named = [names.on_disk(truth.image_path(image)) for image in truth.images]
    found = [path if _is_mosaic(path) else beside(path, RAW_SUFFIXES) for path in named]
    lacking = [path for path, mosaic in zip(named, found, strict=True) if not mosaic]
    if len(lacking) == len(named) and names.is_image_name(named[0].name) and not is_released:
        return None
    if lacking:
        raise _lack(truth, lacking)
    paths = list(filter(None, found))
    isos = listed_isos(iso_table, paths) if iso_table else [None] * len(paths)
    return list(map(described, truth.images, paths, isos))


def _lack(truth: Annotations, lacking: list[Path]) -> InputError:
    cause, advice = "no such file", ""
    if lacking[0].parent.name == aodraw.SLICES:
        advice = f" Cut the slices with `widerperson light slice {truth.root}`."
    elif image_exists(lacking[0]):
        cause, advice = "has no RAW file", " To use the photos throughout, give --photos."
    return InputError(
        f"{lacking[0]}: {cause}. Of the {len(truth.images):,} frames of {truth.source}, that "
        f"leaves {len(truth.images) - len(lacking):,}.{advice}"
    )


def check_mosaics(truth: Annotations) -> tuple[list[Mosaic], list[tuple[int, int]]]:
    """Each image's mosaic and its size. Only those of no stated size are read: they are large."""
    if (mosaics := find_mosaics(truth)) is None:
        raise InputError(f"{truth.source}: has photos, and this config needs RAW frames.")
    return mosaics, [m.size_wh or m.read(Camera()).mosaic_dn.shape[::-1] for m in mosaics]


def _is_mosaic(path: Path) -> bool:
    suffix = path.suffix.lower()
    may_be_either = suffix in (".png", ".tif", ".tiff")
    return path.is_file() and (suffix in _MOSAIC_SUFFIXES or (may_be_either and is_deep_grey(path)))


def _files_by_stem(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for file in folder.iterdir() if folder.is_dir() else ():
        files.setdefault(names.composed(file.stem).lower(), []).append(file)
    return files
