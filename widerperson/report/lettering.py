"""Users' names in figures: whole, however long, and in any script that an installed font has."""

import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure as Canvas
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from rawlight.progress import printable

log = logging.getLogger(__name__)

FONT = "DejaVu Sans"  # which comes with matplotlib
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
    """Give each text the fonts that it needs, and return a key to what no font can draw.

    Such characters are replaced by a number in brackets. The key is for the caption, which a
    browser draws with the reader's own fonts. It is empty if everything can be drawn.
    """
    stand_ins: dict[str, str] = {}
    for text in canvas.findobj(Text):
        if foreign := frozenset(text.get_text()) - _characters() - {"\n"}:
            families, lacking = _fonts_for(foreign)
            text.set_text(_with_stand_in(text.get_text(), lacking, stand_ins))
            if families:
                text.set_fontfamily([FONT, *families])
                # As outlines: matplotlib cannot embed an OpenType font in a valid Type 42 PDF.
                text.set_path_effects([Normal()])
    for axis in (axis for axes in canvas.axes for axis in (axes.xaxis, axes.yaxis)):
        labels = [tick.label1.get_text() for tick in axis.majorTicks]
        if any(mark in label for label in labels for mark in stand_ins.values()):
            axis.set_ticklabels(labels)  # or drawing would restore them
    if stand_ins:
        _warn_of_missing_font()
    return " ".join(f"{mark} stands for {name}." for name, mark in stand_ins.items())


def _with_stand_in(text: str, lacking: frozenset[str], stand_ins: dict[str, str]) -> str:
    if not (places := [at for at, character in enumerate(text) if character in lacking]):
        return text
    start, end = places[0], places[-1] + 1
    name = text[start:end].replace("\n", "")
    stand_ins[name] = f"[{zlib.crc32(name.encode()) % 100_000:05d}]"  # the same in every figure
    return text[:start] + stand_ins[name] + text[end:]


@cache  # once is enough
def _warn_of_missing_font() -> None:
    log.warning(
        "No installed font can draw some names, so the figures show numbers in their place, which "
        "the page's captions explain. For Chinese, Japanese and Korean, install fonts-noto-cjk."
    )


@cache
def _characters() -> frozenset[str]:
    return frozenset(map(chr, FT2Font(font_manager.findfont(FONT)).get_charmap()))


@cache
def _width_em(character: str) -> float:
    """Characters from other fonts are taken to be square, as Chinese ones are."""
    if character not in _characters():
        return 1.0
    font = FontProperties(family=FONT, size=1)
    with_it, without = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{character}|", "||")  # alone, a space would measure nothing
    )
    return with_it - without


@lru_cache(256)
def _fonts_for(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """The installed families that have these characters, and the characters that none has."""
    families = []
    for path, font in _installed_fonts():
        if drawn := {each for each in characters if font.get_char_index(ord(each))}:
            font_manager.fontManager.addfont(path)  # its cached list may be older than the font
            families.append(font.family_name)
            if not (characters := characters - drawn):
                break
    return families, characters


def _installed_fonts() -> Iterator[tuple[str, FT2Font]]:
    """Plain sans-serif ones first. Bitmap fonts, and those of placeholder boxes, are left out."""

    def preference(path: str) -> tuple[bool, bool, str]:
        name = Path(path).stem.lower()
        return bool(re.search("bold|italic|oblique|light|thin", name)), "sans" not in name, path

    for path in sorted(font_manager.findSystemFonts(), key=preference):
        with suppress(OSError, RuntimeError):  # a file that FreeType cannot open
            font = FT2Font(path)
            if font.scalable and not re.search("last ?resort|color", font.family_name, re.I):
                yield path, font
