"""From one colour a pixel to all of them."""

import numpy as np

from rawlight.arrays import Array, floats, library, spread
from rawlight.errors import InputError
from rawlight.frame import Pattern

_BAYER = {("RG", "GB"), ("BG", "GR"), ("GR", "BG"), ("GB", "RG")}


def demosaic(mosaic: Array, cfa: Pattern, filters: str) -> Array:
    """A plane for each of `filters`, (..., rows, columns, filters). The edges are reflected.

    A Bayer pattern gets the 5x5 kernels of Malvar, He and Cutler (2004), which may overshoot at an
    edge in the picture. Any other is interpolated.
    """
    rows, columns = mosaic.shape[-2:]
    if tuple(cfa) not in _BAYER or min(rows, columns) < 3:
        return interpolate(mosaic, cfa, filters)
    padded, planes = _reflected(mosaic, 2), library(mosaic).stack([mosaic] * 3, -1)
    for y, x in np.ndindex(2, 2):

        def at(down: int, right: int, y: int = y, x: int = x) -> Array:
            """That neighbour of every pixel with this place in the pattern."""
            return padded[..., 2 + down :, 2 + right :][..., y:rows:2, x:columns:2]

        own, corners = at(0, 0), at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1)
        across, down = at(0, -1) + at(0, 1), at(-1, 0) + at(1, 0)
        far_across, far_down = at(0, -2) + at(0, 2), at(-2, 0) + at(2, 0)
        if cfa[y][x] == "G":
            centre = 5 * own - corners
            eighths = {
                cfa[y][1 - x]: centre + 4 * across - far_across + far_down / 2,
                cfa[1 - y][x]: centre + 4 * down - far_down + far_across / 2,
            }
        else:
            detail = 4 * own - far_across - far_down
            eighths = {
                "G": 2 * (across + down) + detail,
                cfa[1 - y][1 - x]: 2 * corners + 1.5 * detail,
            }
        for name, values in eighths.items():
            planes[..., y::2, x::2, filters.index(name)] = values / 8
    return planes


def interpolate(mosaic: Array, cfa: Pattern, filters: str) -> Array:
    """As `demosaic`, but a pixel takes each colour that it lacks from the nearest that have it.

    For a Bayer pattern that is bilinear interpolation.
    """
    if mosaic.shape[-2] < max(2, len(cfa)) or mosaic.shape[-1] < max(2, len(cfa[0])):
        raise InputError(f"A mosaic of {tuple(mosaic.shape)} is smaller than its colour pattern.")
    is_square = len(cfa) == len(cfa[0]) == 2
    planes = []
    for name in filters:
        tile = np.array([[float(each == name) for each in row] for row in cfa])
        known = spread(tile.tolist(), mosaic)
        plane = mosaic * known
        if is_square:  # reflection continues such a pattern, so the weights repeat with it
            plane = plane + _blur(plane) * spread(((1 - tile) / _blur(tile)).tolist(), mosaic)
        while not (is_square or known.all()):  # once, unless the pattern is sparse
            weights = _blur(known)
            plane = plane + (1 - known) * _blur(plane) / weights.clip(min=1)
            known = floats(weights > 0, mosaic)
        planes.append(plane)
    return library(mosaic).stack(planes, -1)


def _blur(values: Array) -> Array:
    """By 1 2 1 along both axes."""
    padded = _reflected(values, 1)
    pairs = padded[..., 1:, :] + padded[..., :-1, :]
    tall = pairs[..., 1:, :] + pairs[..., :-1, :]
    pairs = tall[..., 1:] + tall[..., :-1]
    return pairs[..., 1:] + pairs[..., :-1]


def _reflected(values: Array, margin: int) -> Array:
    """With a margin on all sides, mirrored about the outermost pixels."""
    join, flip = library(values).concatenate, library(values).flip
    first, last = slice(1, margin + 1), slice(-margin - 1, -1)
    tall = join([flip(values[..., first, :], [-2]), values, flip(values[..., last, :], [-2])], -2)
    return join([flip(tall[..., first], [-1]), tall, flip(tall[..., last], [-1])], -1)
