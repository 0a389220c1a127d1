"""Long names and names in other scripts, as the figures draw them."""

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from widerperson.report import detector_figures, lettering, plotting
from widerperson.report.detector_figures import MissRateCurve, curves_figure

TWINS = [f"faster_rcnn_r50_fpn_{schedule}_widerperson_baseline" for schedule in ("1x", "2x")]
pytestmark = pytest.mark.filterwarnings("error:Glyph", "error:constrained_layout")


@pytest.fixture(autouse=True)
def no_cjk_font(monkeypatch):
    manager = font_manager.fontManager
    others = [font for font in manager.ttflist if font.name not in lettering._CJK_FAMILIES]
    monkeypatch.setattr(manager, "ttflist", others)
    lettering._fonts.cache_clear()
    yield
    lettering._fonts.cache_clear()


def install_font(path, family, characters):
    """Each of its glyphs is a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 800))
    pen.lineTo((1000, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap(dict.fromkeys(map(ord, characters), "triangle"))
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable(dict(familyName=family, styleName="Regular"))
    font.setupOS2()
    font.setupPost()
    font.save(path)
    font_manager.fontManager.addfont(path)


@pytest.fixture
def draw(monkeypatch):
    """Plots a curve for each name, and gives the finished figure with its canvas."""

    def finished(canvas, *arguments):
        figure = plotting.finished(canvas, *arguments)
        canvas.draw_without_rendering()
        return figure, canvas

    monkeypatch.setattr(detector_figures, "finished", finished)
    points = (np.array([0.001, 1]), np.array([0.9, 0.1]))
    return lambda names, subset="all": curves_figure(
        subset, [MissRateCurve(name, 30, *points) for name in names], "any height", 9
    )


def labels(canvas):
    return [text.get_text() for text in canvas.legends[0].get_texts()]


@pytest.mark.parametrize("names", [["a"], TWINS, [f"{'W' * 70}{n}{'W' * 70}" for n in range(7)]])
def test_names_are_shown_whole_within_the_figure_and_cover_no_curve(draw, names):
    _, canvas = draw(names, subset=names[0])
    assert [label.replace("\n", "") for label in labels(canvas)] == [f"30.00%  {n}" for n in names]
    [axes], legend = canvas.axes, canvas.legends[0].get_window_extent()
    assert not legend.overlaps(axes.get_tightbbox())
    assert axes.bbox.height / canvas.dpi > 1.8
    for drawn in (legend, axes.title.get_window_extent()):
        assert canvas.bbox.contains(*drawn.min)
        assert canvas.bbox.contains(*drawn.max)


def test_an_installed_cjk_font_draws_the_names_that_it_can(draw, tmp_path):
    install_font(tmp_path / "triangles.ttf", "WenQuanYi Micro Hei", "行人")
    figure, canvas = draw(["行人 v2", "검출기"])
    assert labels(canvas)[0] == "30.00%  行人 v2"
    assert ("stands for 行人" in figure.caption, "for 검출기" in figure.caption) == (False, True)


def test_a_name_that_the_font_lacks_gets_one_number_in_every_figure_and_a_key(draw, caplog):
    lettering._warn_of_marks.cache_clear()
    assert labels(draw(["Пешеход λ"])[1]) == ["30.00%  Пешеход λ"]
    figure, canvas = draw(["行人 v2", "检测器"])
    first, second = (label.split()[1] for label in labels(canvas))
    assert first != second
    assert labels(canvas)[0] == f"30.00%  {first} v2"
    assert figure.caption.endswith(f"{first} stands for 行人. {second} stands for 检测器.")
    assert labels(draw(["检测器"])[1]) == [f"30.00%  {second}"]
    assert caplog.text.count("numbers for names") == 1


def test_the_labels_of_ticks_get_their_numbers_too():
    with plotting.styled():
        canvas, axes = plotting.new_plot("", "")
        axes.set_yticks([0, 1], ["行人", "rider"])
        caption = plotting.finished(canvas, "classes", "").caption
    assert [label.get_text() for label in axes.get_yticklabels()] == [caption.split()[0], "rider"]
