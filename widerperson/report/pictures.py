"""Detections drawn on their image."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from widerperson.data import Floats
from widerperson.data.images import Pixels, jpeg

_GREEN, _RED = (0, 255, 90), (255, 60, 40)
_TILE_PX, _GAP_PX, _ACROSS = 640, 6, 4
_SMALLEST_FONT_PX = 11
_MAX_JPEG_SIDE_PX = 65_500


def save_picture(path: Path, rgb: Pixels, detections: Floats, min_score: float) -> None:
    """`drawn`, as a JPEG."""
    picture = fitted(drawn(rgb, detections, min_score), _MAX_JPEG_SIDE_PX)
    path.write_bytes(jpeg.encoded(picture, quality=92, subsampling=0))


def fitted(picture: PIL.Image.Image, side_px: int) -> PIL.Image.Image:
    """Shrunk until no side is over `side_px`. Pillow's `thumbnail` can leave a strip no pixels."""
    if (zoom := side_px / max(picture.size)) >= 1:
        return picture
    width, height = (max(1, round(zoom * side)) for side in picture.size)
    return picture.resize((width, height), reducing_gap=2)


def drawn(rgb: Pixels, detections: Floats, min_score: float) -> PIL.Image.Image:
    """With a box for each row of `x1 y1 x2 y2 score` from `min_score` up, and its score on it.

    A label that would cover a better one, or is much wider than its person, is left out.
    """
    picture = PIL.Image.fromarray(rgb)
    shown = detections[detections[:, 4] >= min_score]
    shown = shown[np.argsort(-shown[:, 4], kind="stable")]
    usual_height_px = np.median(shown[:, 3] - shown[:, 1]) if len(shown) else 0
    thickest = max(2, round(max(picture.size) / 600))
    draw, stroke = ImageDraw.Draw(picture), int(np.clip(usual_height_px / 30, 1, thickest))
    for x1, y1, x2, y2, _ in shown.tolist():
        draw.rectangle((x1, y1, x2, y2), outline=_GREEN, width=stroke)
    taken = np.empty((0, 4))
    for x1, y1, x2, _, score in shown.tolist():
        label = _label(f"{score:.2f}", max(_SMALLEST_FONT_PX, 5 * stroke))
        left = int(np.clip(x1, 0, max(0, picture.width - label.width)))
        top = max(0, int(y1) - label.height + stroke)
        place = np.array([left, top, left + label.width, top + label.height])
        is_covering = ((place[:2] <= taken[:, 2:]) & (place[2:] >= taken[:, :2])).all(axis=1).any()
        if label.width <= 1.5 * (x2 - x1) and not is_covering:
            picture.paste(label, (left, top))
            taken = np.vstack([taken, place])
    return picture


def batch_picture(images: Sequence[tuple[Pixels, Floats, Floats]]) -> PIL.Image.Image:
    """Training images side by side, each with its targets and its ignore regions."""
    tiles = []
    for rgb, people_xyxy, ignored_xyxy in images:
        tile = fitted(PIL.Image.fromarray(rgb), _TILE_PX)
        draw, zoom = ImageDraw.Draw(tile, "RGBA"), tile.width / rgb.shape[1]
        for boxes, colour, opacity in ((ignored_xyxy, _RED, 70), (people_xyxy, _GREEN, 0)):
            for box in np.sort(zoom * boxes.reshape(-1, 2, 2), axis=1):
                draw.rectangle(box.ravel().tolist(), (*colour, opacity), colour)
        tiles.append(tile)
    width, height = np.max([tile.size for tile in tiles], axis=0) + _GAP_PX
    rows, across = -(-len(tiles) // _ACROSS), min(len(tiles), _ACROSS)
    sheet = PIL.Image.new("RGB", (max(across * width, 300), rows * height + 22), "white")
    for at, tile in enumerate(tiles):
        sheet.paste(tile, (at % across * width, at // across * height))
    key, font = "Green: targets. Red: ignore regions.", ImageFont.load_default(14)
    ImageDraw.Draw(sheet).text((4, rows * height), key, "black", font)
    return sheet


@lru_cache(maxsize=1024)
def _label(text: str, font_px: int) -> PIL.Image.Image:
    font = ImageFont.load_default(font_px)
    left, top, right, bottom = map(round, font.getbbox(text))
    label = PIL.Image.new("RGB", (right - left + 2, bottom - top + 4), _GREEN)
    ImageDraw.Draw(label).text((1 - left, 2 - top), text, "black", font)
    return label
