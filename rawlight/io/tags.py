"""The TIFF and DNG tags that we read or write. Names are the specifications'."""

import logging
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

# It logs whatever is unusual in a maker's tags.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

CFA, LINEAR_RAW = 32803, 34892  # values of PhotometricInterpretation


class Code(IntEnum):
    COMPRESSION = 259
    DESCRIPTION = 270
    MAKE = 271
    MODEL = 272
    ORIENTATION = 274
    SAMPLES_PER_PIXEL = 277
    SAMPLE_FORMAT = 339
    CFA_REPEAT = 33421
    CFA_PATTERN = 33422
    EXIF = 34665
    ISO = 34855
    DNG_VERSION = 50706
    BACKWARD_VERSION = 50707
    CAMERA_MODEL = 50708
    CFA_PLANE_COLOR = 50710
    BLACK_REPEAT = 50713
    BLACK = 50714
    BLACK_DELTA_H = 50715
    BLACK_DELTA_V = 50716
    WHITE = 50717
    CROP_ORIGIN = 50719
    CROP_SIZE = 50720
    COLOR_MATRIX = 50721
    AS_SHOT_NEUTRAL = 50728
    ILLUMINANT = 50778
    ACTIVE_AREA = 50829
    NOISE_PROFILE = 51041


COLOUR_CODES = (
    *range(50721, 50731),  # matrices, calibrations, balances and the baseline exposure
    *(50778, 50779, 50931, 50932),  # illuminants and signatures
    *(*range(50936, 50943), 50964, 50965, 50981, 50982),  # the embedded profile
)


@dataclass(frozen=True)
class Tag:
    code: int
    kind: int  # TIFF's type
    count: int
    value: Any

    def numbers(self) -> NDArray[np.float64]:
        values = np.ravel(list(self.value) if isinstance(self.value, bytes) else self.value)
        is_fraction = self.kind in (tifffile.DATATYPE.RATIONAL, tifffile.DATATYPE.SRATIONAL)
        return values[::2] / values[1::2].clip(min=1) if is_fraction else values.astype(np.float64)


@dataclass(frozen=True)
class Tags:
    """Those of the first directory, under those of the one with the sensor's data."""

    by_code: Mapping[int, Tag] = field(default_factory=dict)
    is_raw: bool = False
    end_of_data: int = 0  # in bytes

    def __contains__(self, code: int) -> bool:
        return code in self.by_code

    def value(self, code: int) -> Any:
        return self.by_code[code].value if code in self else None

    def numbers(self, code: int, *default: float) -> NDArray[np.float64]:
        return self.by_code[code].numbers() if code in self else np.array(default, dtype=np.float64)


def read_tags(path: Path) -> Tags:
    """Empty for a file that is not built on TIFF, or too damaged: LibRaw then has the last word."""
    wanted = {*Code, *COLOUR_CODES}
    try:
        with tifffile.TiffFile(path) as file:
            first: Any = file.pages.first
            pages = [first, *(first.pages or ())]
            raws = [p for p in pages if p.photometric in (CFA, LINEAR_RAW) and not p.is_reduced][:1]
            tags = {
                tag.code: Tag(tag.code, int(tag.dtype), tag.count, _value(tag, file))
                for page in [first, *raws]
                for tag in page.tags
                if tag.code in wanted
            }
            ends = (
                sum(at) for p in raws for at in zip(p.dataoffsets, p.databytecounts, strict=False)
            )
            return Tags(tags, bool(raws), max(ends, default=0))
    except (tifffile.TiffFileError, LookupError, TypeError, ValueError, struct.error):
        return Tags()


def _value(tag: Any, file: tifffile.TiffFile) -> Any:
    """tifffile gives a long list as an array in the file's byte order, or only half of it."""
    if not isinstance(tag.value, np.ndarray):
        return tag.value
    file.filehandle.seek(tag.valueoffset)
    content = file.filehandle.read(tag.valuebytecount)
    return tuple(np.frombuffer(content, file.byteorder + tag.dataformat[-1]).tolist())
