"""Detections drawn on their image."""

from pathlib import Path

import PIL.Image
from PIL import ImageDraw, ImageFont

from widerperson.data import Floats
from widerperson.data.images import Pixels, jpeg

DEFAULT_MIN_SCORE = 0.5
_GREEN = (0, 255, 90)
_MAX_JPEG_SIDE_PX = 65_500
_ENCODING = dict(quality=92, subsampling=0)


def save_picture(
    path: Path, rgb: Pixels, detections: Floats, min_score: float = DEFAULT_MIN_SCORE
) -> None:
    """A JPEG with each row of `x1 y1 x2 y2 score` from `min_score` up, the best on top."""
    picture = PIL.Image.fromarray(rgb)
    draw, stroke = ImageDraw.Draw(picture), max(2, round(max(picture.size) / 600))
    font = ImageFont.load_default(5 * stroke)
    shown = detections[detections[:, 4] >= min_score]
    for x1, y1, x2, y2, score in shown[shown[:, 4].argsort()].tolist():
        draw.rectangle((x1, y1, x2, y2), outline=_GREEN, width=stroke)
        corner, label = (x1 + 1, max(0, y1 - 6 * stroke)), f"{score:.2f}"
        left, top, right, bottom = draw.textbbox(corner, label, font)
        if right - left <= 1.5 * (x2 - x1):  # in a crowd, wider labels would hide the people
            draw.rectangle((left - 1, top - 1, right, bottom + 1), fill=_GREEN)
            draw.text(corner, label, "black", font)
    picture.thumbnail((_MAX_JPEG_SIDE_PX, _MAX_JPEG_SIDE_PX))
    path.write_bytes(jpeg.encoded(picture, **_ENCODING))


def is_like_our_pictures(path: Path) -> bool:
    """Whether a file begins as `save_picture`'s do: no metadata, and the same quantisation."""
    ours = jpeg.encoded(PIL.Image.new("RGB", (1, 1)), **_ENCODING)
    start = ours[: ours.index(b"\xff\xc0")]  # up to the frame's header, which has the size
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start
