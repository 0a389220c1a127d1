"""Scoring an uploaded zip with `eval`'s own code."""

import io
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data import Annotations
from widerperson.errors import InputError
from widerperson.evaluation import Protocol, evaluate

MAX_UPLOAD_BYTES, MAX_UNPACKED_BYTES = 100 * 2**20, 300 * 2**20
CURVE_FPPI = tuple(np.geomspace(1e-3, 10, 81).tolist())  # a curve is kept at these points only
_LISTED_FILE = b"PK\x01\x02"  # starts each record of a zip's directory


def judge(upload: bytes, truth: Annotations, rules: Protocol) -> dict[str, Any]:
    """`eval`'s JSON, with `warnings`, and each subset's `curve`: its miss rates at CURVE_FPPI."""
    _check_sizes(upload, len(truth.images))
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "submission.zip")).write_bytes(upload)
        try:
            result = evaluate(truth, file, protocol=rules)
        except InputError as error:  # which must not say where anything lies on this machine
            text = str(error).replace(str(file), file.name)
            raise InputError(text.replace(str(truth.source), "the test split")) from None
    content: dict[str, Any] = result.to_dict() | {"warnings": list(result.warnings())}
    for name, subset in result.subsets.items():
        curve = subset.curve.lowest_miss_rates(CURVE_FPPI).tolist() if subset.curve else None
        content["subsets"][name]["curve"] = curve
    return content


def _check_sizes(upload: bytes, images: int) -> None:
    """From the zip's directory alone. A Mac adds a hidden file for each real one."""
    if upload.count(_LISTED_FILE) > (most := 2 * images + 1000):
        raise InputError(f"The zip has over {most:,} files, and the test split {images:,} images.")
    try:
        unpacked = sum(
            member.file_size for member in zipfile.ZipFile(io.BytesIO(upload)).infolist()
        )
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InputError(f"That cannot be read as a zip ({error}).") from None
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(
            f"The zip unpacks to {unpacked / 2**20:,.0f} MiB; the limit is "
            f"{MAX_UNPACKED_BYTES // 2**20} MiB. Keep fewer boxes, or fewer digits."
        )
