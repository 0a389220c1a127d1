"""From a camera's colours to sRGB, and back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rawlight.arrays import Array, library

Matrix = NDArray[np.float64]

# Linear sRGB to CIE XYZ under D65, from IEC 61966-2-1.
XYZ_FROM_SRGB = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


@dataclass(frozen=True, eq=False)
class Colour:
    """How a camera sees. Each array has a row for each of `filters`."""

    filters: str  # such as "RGB" or "GMCY"
    camera_from_xyz: Matrix  # (filters, 3), as DNG's ColorMatrix
    neutral: Matrix  # (filters,): the response to the scene's white, whose greatest is 1

    @classmethod
    def of(cls, filters: str, camera_from_srgb: Matrix, neutral: Matrix) -> "Colour":
        """From a matrix between white-balanced colours, whose rows add up to 1."""
        unbalanced = neutral[:, None] * camera_from_srgb
        return cls(filters, unbalanced @ np.linalg.inv(XYZ_FROM_SRGB), neutral)

    @classmethod
    def ideal(cls, filters: str) -> "Colour":
        """For a file that has no colour data: each filter passes what its name says."""
        passed = np.array([_PASSED[name] for name in filters], dtype=np.float64)
        return cls.of(filters, passed / passed.sum(axis=1, keepdims=True), np.ones(len(filters)))

    @property
    def camera_from_srgb(self) -> Matrix:
        """(filters, 3), between white-balanced colours, so that grey stays grey."""
        matrix = self.camera_from_xyz @ XYZ_FROM_SRGB
        return matrix / matrix.sum(axis=1, keepdims=True)


# In the order of DNG's codes for them.
_PASSED = dict(
    R=(1, 0, 0), G=(0, 1, 0), B=(0, 0, 1), C=(0, 1, 1), M=(1, 0, 1), Y=(1, 1, 0), W=(1, 1, 1)
)
FILTERS = "".join(_PASSED)

# What `unprocess` takes a camera to be: of no real one, but like most in daylight.
TYPICAL = Colour.of(
    "RGB",
    np.array([[0.66, 0.27, 0.07], [0.08, 0.74, 0.18], [0.03, 0.28, 0.69]]),
    neutral=np.array([0.5, 1, 0.6]),
)


def encode_srgb(linear: Array) -> Array:
    """sRGB's transfer curve, from and to 0 to 1.

    >>> encode_srgb(np.array([0, 0.18, 1])).round(3).tolist()
    [0.0, 0.461, 1.0]
    """
    each = library(linear)  # a power takes torch several times as long as exp and log
    curved = 1.055 * each.exp(each.log(linear.clip(min=0.0031308)) / 2.4) - 0.055
    return each.minimum(12.92 * linear, curved)


def decode_srgb(encoded: Array) -> Array:
    curved = ((encoded + 0.055) / 1.055) ** 2.4
    return library(encoded).where(encoded <= 0.04045, encoded / 12.92, curved)
