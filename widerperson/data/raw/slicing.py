"""Cutting full RAW frames into AODRaw's overlapping slices."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import rawlight
from rawlight.frame import RGGB
from rawlight.jobs import Camera
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import Bools, Floats, Ints, areas_px2, boxes_xyxy_to_xywh
from widerperson.data.formats import aodraw
from widerperson.data.raw.mosaics import check_mosaics
from widerperson.data.reading import existing, read_annotations
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath, write_json
from widerperson.progress import track

log = logging.getLogger(__name__)

MIN_INSIDE = 0.4  # of a box's area. With less, it is a crowd region in that slice.


@dataclass(frozen=True)
class Slicing:
    annotations: Path
    slices: int
    written: int  # the others were there already


def window_starts(length_px: int, size_px: int, overlap_px: int) -> list[int]:
    """Along one side. The last window moves back to the border, and all start on even pixels.

    >>> window_starts(4000, 1280, 300)
    [0, 980, 1960, 2720]
    """
    last = (length_px - size_px) // 2 * 2
    return [*range(0, last, size_px - overlap_px), last]


def boxes_in_window(boxes_xyxy: Floats, x: int, y: int, size_px: int) -> tuple[Ints, Floats, Bools]:
    """The rows that reach into a window, their boxes in it, and which are mostly outside.

    As in the release, corners are clipped to the last pixel, `size_px - 1`, and truncated.
    """
    moved = boxes_xyxy - [x, y, x, y]
    inside, whole = areas_px2(moved.clip(0, size_px)), areas_px2(moved)
    rows = np.flatnonzero(inside > 0)
    return rows, np.trunc(moved[rows].clip(0, size_px - 1)), inside[rows] < MIN_INSIDE * whole[rows]


def slice_split(
    root: StrPath,
    split: str = "test",
    *,
    size_px: int = aodraw.SLICE_PX,
    overlap_px: int = aodraw.OVERLAP_PX,
    skip_empty: bool = True,
) -> Slicing:
    """Write a split's slices and their annotations beside its frames. Nothing is replaced.

    Where the slices' annotations exist, as the release's do, only those that they list are cut.
    Otherwise `skip_empty` leaves out, as the release does, the windows with no box but crowds.
    """
    if size_px % 2 or overlap_px % 2 or not 0 <= overlap_px < size_px:
        raise InputError("The size and the overlap must be even, and the overlap the smaller.")
    truth = read_annotations(existing(root), split)
    if not aodraw.is_aodraw(truth) or truth.split.endswith("_slices"):
        raise InputError(
            f"{truth.source}: is not a split of full frames. Expected a file such as "
            'annotations/test_annotations.json, whose images each have a "tag".'
        )
    mosaics, sizes_wh = check_mosaics(truth)
    file = truth.source.with_name(f"{truth.source.stem}_slice_{size_px}_{overlap_px}.json")
    windows = []
    for mosaic, size_wh in zip(mosaics, sizes_wh, strict=True):
        if min(size_wh) < size_px:
            raise InputError(f"{mosaic.path}: is smaller than a slice of {size_px} px.")
        xs, ys = (window_starts(side, size_px, overlap_px) for side in size_wh)
        windows.append(
            {aodraw.slice_name(mosaic.path.stem, size_px, x, y): (x, y) for x in xs for y in ys}
        )

    content = None
    if file.exists():
        listed = {image.file_name for image in read_annotations(file).images}
    else:
        content = _annotations(truth, windows, size_px, skip_empty)
        listed = {image["file_name"] for image in content["images"]}
        if not listed:
            raise InputError(f"{truth.source}: no window has a box that is not a crowd region.")
    if strangers := listed.difference(*windows):
        raise InputError(
            f"{file}: lists {min(strangers)}, which is no window of {truth.source.name}."
        )

    if unlisted := [
        m.path.name for m, own in zip(mosaics, windows, strict=True) if listed.isdisjoint(own)
    ]:
        log.info("%s: lists no slice of %s.", file, some_of(unlisted))
    folder, written = truth.root / aodraw.SLICES, 0
    for mosaic, own in track(zip(mosaics, windows, strict=True), "Slicing", len(mosaics)):
        if wanted := [name for name in own if name in listed and not (folder / name).exists()]:
            frame = mosaic.read(Camera())
            _require_bayer(frame)
            for name in wanted:
                x, y = own[name]
                sites = frame.mosaic_dn[y : y + size_px, x : x + size_px].astype(np.float32)
                # The planes go by pixel, whatever the colours, so a turned frame is packed as RGGB.
                rawlight.write(rawlight.Frame(sites, RGGB, packed_axis=0), folder / name)
            written += len(wanted)
    if content and not file.exists():
        write_json(file, content)
    return Slicing(file, len(listed), written)


def _require_bayer(frame: rawlight.Frame) -> None:
    if frame.cfa and len(frame.cfa_name or "") != 4:
        raise InputError(f"{frame.source}: its pattern is not 2x2, so it has no four planes.")


def _annotations(
    truth: Annotations, windows: list[dict[str, tuple[int, int]]], size_px: int, skip_empty: bool
) -> dict[str, Any]:
    is_crowd = truth.is_ignored_in_any_class()
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for frame, own, frame_rows in zip(truth.images, windows, truth.rows_by_image(), strict=True):
        for name, (x, y) in own.items():
            kept, inside, is_cut = boxes_in_window(truth.boxes_xyxy[frame_rows], x, y, size_px)
            rows = frame_rows[kept]
            if skip_empty and (is_cut | is_crowd[rows]).all():
                continue
            listed = _boxes(inside, truth.class_ids[rows], is_cut | is_crowd[rows])
            boxes += [
                dict(id=at, image_id=len(images), **b) for at, b in enumerate(listed, len(boxes))
            ]
            place = dict(ori_id=frame.id, x_start=x, y_start=y, tag=list(frame.tags))
            images.append(
                dict(id=len(images), file_name=name, width=size_px, height=size_px, **place)
            )
    categories = [dict(id=number, name=name) for number, name in truth.class_names.items()]
    return dict(images=images, annotations=boxes, categories=categories)


def _boxes(boxes_xyxy: Floats, class_ids: Ints, is_crowd: Bools) -> Iterator[dict[str, Any]]:
    columns = (boxes_xyxy_to_xywh(boxes_xyxy), class_ids, is_crowd.astype(int))
    for box, number, crowd in zip(*(column.tolist() for column in columns), strict=True):
        yield dict(category_id=number, bbox=box, area=box[2] * box[3], iscrowd=crowd)
