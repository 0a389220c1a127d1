"""Simulated sensors and their files, made without rawlight's own code."""

import numpy as np
import PIL.Image
import tifffile

from rawlight import Sensor

SENSOR = Sensor(gain_dn_per_e=2, read_noise_dn=7, black_dn=512, white_dn=65535)
X_TRANS = ("GGRGGB", "GGBGGR", "BRGRBG", "GGBGGR", "GGRGGB", "RBGBRG")
CODES = "RGBCMY"


def expose(electrons, rng, sensor=SENSOR):
    """Poisson light, Gaussian read noise, and rounding, which the read noise includes."""
    read = rng.normal(0, (sensor.read_noise_dn**2 - 1 / 12) ** 0.5, np.shape(electrons))
    dn = rng.poisson(electrons) * sensor.gain_dn_per_e + sensor.black_dn + read
    return dn.round().clip(0, sensor.white_dn).astype(np.uint16)


def tiled(tile, shape):
    tile = np.array([list(row) for row in tile])
    return tile[
        np.ix_(*(np.arange(n) % period for n, period in zip(shape, tile.shape, strict=True)))
    ]


def png(path, mosaic):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(mosaic).save(path)
    return path


def dng(path, mosaic, cfa=("RG", "GB"), black=((512,),), white=16383, orientation=1, **more):
    """`more` has `iso`, `noise` (NoiseProfile), `crop` (xywh) and `active` (ActiveArea); and
    `extra` tags, or the code of one to go `without`.
    """
    black = np.array(black)
    tags = [
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Test camera"),
        (274, "H", 1, orientation),
        (50713, "H", 2, black.shape),
        (50714, "2I", black.size, [n for v in black.flat for n in (round(4 * v), 4)]),
        (50717, "I", 1, white),
    ]
    if cfa:
        planes = sorted({CODES.index(name) for name in "".join(cfa)})
        matrix = np.resize([10, -3, -1, -4, 12, 2, -1, 2, 6, 1, 8, 5], 3 * len(planes))
        tags += [
            (33421, "H", 2, (len(cfa), len(cfa[0]))),
            (33422, "B", len("".join(cfa)), [CODES.index(name) for name in "".join(cfa)]),
            (50710, "B", len(planes), planes),
            (50721, "2i", len(matrix), [n for value in matrix for n in (int(value), 10)]),
        ]
    optional = dict(iso=(34855, "H"), noise=(51041, "d"), active=(50829, "I"))
    tags += [(*optional[k], np.size(v), v) for k, v in more.items() if k in optional]
    tags = [tag for tag in [*tags, *more.get("extra", ())] if tag[0] != more.get("without")]
    if crop := more.get("crop"):
        tags += [(50719, "I", 2, crop[:2]), (50720, "I", 2, crop[2:])]
    path.parent.mkdir(parents=True, exist_ok=True)
    extra = [(*tag, True) for tag in tags]
    tifffile.imwrite(path, mosaic, photometric=32803, extratags=extra, metadata=None, byteorder=">")
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages.first.tags[262].overwrite(32803 if cfa else 34892)
    return path
