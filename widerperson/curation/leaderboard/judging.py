"""Scoring an uploaded zip with `eval`'s own code."""

import io
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data import Annotations
from widerperson.data.images.sizes import known_sizes_wh
from widerperson.errors import InputError
from widerperson.evaluation import Protocol, evaluate

MAX_UPLOAD_BYTES, MAX_UNPACKED_BYTES = 100 * 2**20, 300 * 2**20
CURVE_FPPI = tuple(np.geomspace(1e-3, 10, 81).tolist())  # a curve is kept at these points only
_LISTED_FILE = b"PK\x01\x02"  # starts each record of a zip's directory


def check_can_judge(truth: Annotations, rules: Protocol) -> None:
    """Refuse a truth that lacks what scoring needs, rather than every submission later."""
    if not rules.subsets_with_targets(truth):
        raise InputError(f"{truth.source}: has no targets for the {rules.name} protocol.")
    if rules.clips_boxes:
        sized = known_sizes_wh(truth, range(len(truth.images)))
        if lacking := [image for at, image in enumerate(truth.images) if at not in sized]:
            raise InputError(
                f"{truth.image_path(lacking[0])}: no such image, and the {rules.name} protocol "
                f"clips boxes to its size. In all, {len(lacking):,} are missing. Put them there, "
                "or give another --protocol."
            )


def judge(upload: bytes, truth: Annotations, rules: Protocol) -> dict[str, Any]:
    """`eval`'s JSON, with `warnings`, and each subset's `curve`: its miss rates at CURVE_FPPI.

    Neither it nor a refusal says where anything lies on this machine.
    """
    _check_sizes(upload, len(truth.images))
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "submission.zip")).write_bytes(upload)
        try:
            result = evaluate(truth, file, protocol=rules)
        except InputError as error:
            raise InputError(_without_paths(str(error), truth, file)) from None
    content: dict[str, Any] = result.to_dict() | {"warnings": list(result.warnings())}
    for name, subset in result.subsets.items():
        curve = subset.curve.lowest_miss_rates(CURVE_FPPI).tolist() if subset.curve else None
        content["subsets"][name]["curve"] = curve
        del content["subsets"][name]["operating_points"]  # a score would tell how one box fared
    del content["dataset"]  # a folder's name
    return _without_paths(content, truth, file)


def _without_paths(value: Any, truth: Annotations, upload: Path) -> Any:
    """A text, or JSON's data, with files' names alone. The truth's own paths are absolute."""
    if isinstance(value, dict):
        return {key: _without_paths(each, truth, upload) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_paths(each, truth, upload) for each in value]
    if not isinstance(value, str) or os.sep not in value:
        return value
    value = value.replace(str(truth.source), "the test split")
    folders = {upload.parent, truth.source.parent, truth.root}
    folders |= {truth.image_path(image).parent for image in truth.images}
    for folder in sorted(map(str, folders), key=len, reverse=True):
        value = value.replace(folder + os.sep, "")
    return value


def _check_sizes(upload: bytes, images: int) -> None:
    """From the zip's directory alone. A Mac adds a hidden file for each real one."""
    if upload.count(_LISTED_FILE) > (most := 2 * images + 1000):
        raise InputError(f"The zip has over {most:,} files, and the test split {images:,} images.")
    try:
        members = zipfile.ZipFile(io.BytesIO(upload)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InputError(f"That cannot be read as a zip ({error}).") from None
    if (unpacked := sum(member.file_size for member in members)) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"The zip unpacks to {unpacked / 2**20:,.0f} MiB; the limit is "
            f"{MAX_UNPACKED_BYTES // 2**20} MiB. Keep fewer boxes, or fewer digits."
        )
