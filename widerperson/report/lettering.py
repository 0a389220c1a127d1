"""Users' names in figures: whole, however long, and never drawn as empty boxes."""

import logging
import re
import zlib
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure as Canvas
from matplotlib.ft2font import FT2Font
from matplotlib.patheffects import Normal
from matplotlib.text import Text

from rawlight.progress import printable

log = logging.getLogger(__name__)

_FAMILY = "DejaVu Sans"  # which comes with matplotlib
_CJK_FAMILIES = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei"),  # Linux
    *("Microsoft YaHei", "Malgun Gothic"),  # Windows
    *("Hiragino Sans GB", "Apple SD Gothic Neo"),  # macOS
)
_WORD = re.compile(r"[^ _/-]*[ _/-]+|[^ _/-]+")  # with the separators after it


def width_in(text: str, size_pt: float) -> float:
    """The width of the longest line, in inches."""
    return max(sum(map(_width_em, line)) for line in text.split("\n")) * size_pt / 72


def wrapped(text: str, room_in: float, size_pt: float) -> str:
    """Break a text into lines that fit, between words where possible. Nothing is left out.

    >>> wrapped("faster_rcnn_r50_fpn_1x", 1, 8).splitlines()
    ['faster_rcnn_r50_', 'fpn_1x']
    """
    lines = [""]
    for word in _WORD.findall(printable(text)):
        for part in [word] if width_in(word, size_pt) <= room_in else word:
            if lines[-1] and width_in(lines[-1] + part, size_pt) > room_in:
                lines.append("")
            lines[-1] += part
    return "\n".join(lines)


def letter(canvas: Canvas) -> str:
    """Put a number in brackets for what no font can draw, and return the key to the numbers.

    The key is for the caption, which a browser draws with the reader's own fonts.
    """
    marks: dict[str, str] = {}
    for text in canvas.findobj(Text):
        given = text.get_text()
        if set(map(_family_of, given)) - {_FAMILY, None}:
            text.set_fontfamily(list(_fonts()))
            text.set_path_effects([Normal()])  # as outlines: a Type 42 PDF cannot embed OpenType
        if lacking := [at for at, each in enumerate(given) if not _family_of(each)]:
            start, end = lacking[0], lacking[-1] + 1
            name = given[start:end].replace("\n", "")
            marks[name] = f"[{zlib.crc32(name.encode()) % 100_000:05d}]"  # the same in every figure
            text.set_text(given[:start] + marks[name] + given[end:])
            _warn_of_marks()
    for axis in (axis for axes in canvas.axes for axis in (axes.xaxis, axes.yaxis)):
        labels = [tick.label1.get_text() for tick in axis.majorTicks]
        if any(mark in label for label in labels for mark in marks.values()):
            axis.set_ticklabels(labels)  # or drawing would restore them
    return " ".join(f"{mark} stands for {name}." for name, mark in marks.items())


@cache  # once is enough
def _warn_of_marks() -> None:
    log.warning("The figures show numbers for names that their fonts lack. Captions have the key.")


@cache
def _fonts() -> dict[str, FT2Font]:
    """Those of our families that are installed."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    families = [family for family in (_FAMILY, *_CJK_FAMILIES) if family in installed]
    return {family: FT2Font(font_manager.findfont(family)) for family in families}


def _family_of(character: str) -> str | None:
    """The first that can draw it."""
    if character == "\n":
        return _FAMILY
    return next((name for name, f in _fonts().items() if f.get_char_index(ord(character))), None)


@cache
def _width_em(character: str) -> float:
    """A character of another font is taken to be square, as Chinese ones are."""
    if _family_of(character) != _FAMILY:
        return 1.0
    font = _fonts()[_FAMILY]
    font.set_size(100, 72)  # so that an em is 100 pixels
    return font.load_char(ord(character)).linearHoriAdvance / 2**16 / 100
