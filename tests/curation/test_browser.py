"""The annotation page in headless Chromium: drawing, saving, and a whole round of review."""

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

from tests.builders import box, photo, release, write
from tests.curation.annotating import click, drag, expect_saved, look, on_screen, press, reload
from widerperson import read_annotations
from widerperson.curation.annotation.store import Store
from widerperson.data.images import read_rgb

SPOT = (40, 60, 120, 200)  # white, on the upright picture of 300 by 400

pytestmark = pytest.mark.slow


@pytest.fixture
def photos(tmp_path):
    """One stored on its side, and one whose name is markup."""
    upright = np.zeros((400, 300, 3), dtype=np.uint8)
    upright[SPOT[1] : SPOT[3], SPOT[0] : SPOT[2]] = 255
    (exif := PIL.Image.Exif())[0x0112] = 6
    (folder := tmp_path / "photos").mkdir()
    PIL.Image.fromarray(np.rot90(upright)).save(folder / "a_turned.jpg", exif=exif, quality=95)
    photo(folder / "b <img src=x onerror=alert(1)>.png", (300, 400))
    return folder


def spot_in(pixels):
    rows, columns = np.nonzero(pixels[..., 0] > 128)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def test_draw_nudge_zoom_reload_review_and_export(start, visit, photos, tmp_path):
    _, address = start("annotate", photos)
    page = visit(address, "first")
    assert page.evaluate("[...document.images].map(i => [i.naturalWidth, i.naturalHeight])") == [
        [300, 400]
    ]
    page.locator("#stage").screenshot(path=tmp_path / "shown.png")
    shown = read_rgb(tmp_path / "shown.png")
    assert np.array(spot_in(shown)) * 300 / shown.shape[1] == pytest.approx(SPOT, abs=1.5)

    drag(page, 195, 100, 205, 300)  # a leaning person: 200 tall, so 82 wide
    press(page, "ArrowRight", "Shift+ArrowDown", "ArrowUp", "ArrowUp", "Control+z")
    width = page.locator("#stage").bounding_box()["width"]
    press(page, "3", "Escape", "+")
    assert page.locator("#stage").bounding_box()["width"] == pytest.approx(1.5 * width, abs=1)
    page.locator("#viewport").evaluate("view => view.scrollTo(0, 0)")
    drag(page, 120, 200, 41, 60)
    press(page, "ArrowLeft", "Alt+ArrowRight")
    rows = [[1, 160, 109, 242, 309], [3, *SPOT]]
    expect_saved(page, *(" ".join(map(str, row[1:])) for row in rows))

    reload(page)
    expect_saved(page, *(" ".join(map(str, row[1:])) for row in rows))
    expect(page.locator("#drawn .class-1")).to_have_css("stroke", "rgb(0, 255, 255)")
    press(page, "h")
    expect(page.locator("#drawn")).to_be_hidden()
    look(page)
    press(page, "h", "f")
    expect(page.locator("#file")).to_have_text("b <img src=x onerror=alert(1)>.png (train)")

    reviewers = [visit(f"{address}#1", name) for name in ("second", "third", "fourth")]
    for reviewer in reviewers[:2]:
        reviewer.fill("#comment", "<b>feet</b>")
        look(reviewer)
        reviewer.click("button:text('Wrong')")
        expect(reviewer.locator("#status")).to_have_text("to do")
    press(page, "a")
    expect(page.locator("#status")).to_have_text("sent back")
    expect(page.locator("#votes")).to_contain_text("second: wrong (<b>feet</b>)")
    look(page)
    page.dblclick("button:text('Finish')", delay=100)
    expect(page.locator("#status")).to_have_text("to do")
    for reviewer, key in zip(reviewers, "yny", strict=True):
        reload(reviewer)
        reviewer.select_option("#filter", "vote")
        reviewer.click("#images li:has-text('a_turned')")
        expect(reviewer.locator("#ballot")).to_be_visible()
        look(reviewer)
        press(reviewer, key)
        expect(reviewer.locator("#ballot")).to_be_hidden()
    expect(reviewer.locator("#status")).to_have_text("accepted")

    page.click("button:text('Export')")
    expect(page.locator("#notices")).to_contain_text("Wrote 1 train images")
    truth = read_annotations(tmp_path / "annotations_export", "train")
    assert np.column_stack([truth.class_ids, truth.boxes_xyxy]).tolist() == rows
    assert spot_in(np.asarray(PIL.Image.open(truth.image_path(truth.images[0])))) == SPOT


def test_an_edit_outlives_a_killed_server_whether_or_not_it_was_saved(start, visit, photos):
    server, address = start("annotate", photos)
    page = visit(address, "first")
    press(page, "5")
    drag(page, 10, 10, 50, 50)
    expect_saved(page, "10 10 50 50")
    server.kill()
    server.wait()
    drag(page, 100, 100, 150, 150)
    expect(page.locator("#saving")).to_contain_text("Not saved")
    press(page, "ArrowRight", "d")
    expect(page.locator("#file")).to_contain_text("a_turned")
    start("annotate", photos, port=address.split(":")[2].strip("/"))
    expect_saved(page, "10 10 50 50", "101 100 151 150")
    expect_saved(visit(f"{address}#1", "second"), "10 10 50 50", "101 100 151 150")


def test_two_people_who_change_one_box_both_keep_their_work_and_are_told(start, visit, tmp_path):
    _, address = start(
        "annotate", release(tmp_path / "data", {"1": [(3, 10, 10, 90, 90)]}, size_wh=(300, 400))
    )
    first, second = (visit(address, name) for name in ("first", "second"))
    second.route("**/api/images/1", lambda route: route.abort())  # so that it hears of nothing
    press(first, "e", "ArrowRight")
    expect(first.locator("#notices")).to_contain_text("press Reopen")
    expect_saved(first, "10 10 90 90")
    press(first, "r", "ArrowRight")
    expect_saved(first, "11 10 91 90")
    press(second, "r", "e", "ArrowDown", "ArrowDown")
    expect_saved(second, "11 10 91 90", "10 12 90 92")
    expect(second.locator("#notices")).to_contain_text("Both are kept")
    expect_saved(first, "11 10 91 90", "10 12 90 92")


def test_suggestions_handles_and_choosing_among_overlapping_boxes(start, visit, photos, tmp_path):
    found = [
        box(x, 100, 60, 100, image_id="a_turned.jpg", score=s)
        for x, s in ((20.5, 0.9), (120.5, 0.8), (220, 0.2))
    ]
    _, address = start("annotate", photos, "--suggestions", write(tmp_path / "found.json", found))
    page = visit(address, "first")
    expect(page.locator("#suggested rect")).to_have_count(2)
    click(page, 30, 110)
    press(page, "t")
    expect_saved(page, "30 100 71 200")
    page.click("text=Take all")
    expect(page.locator("#suggested rect")).to_have_count(0)

    press(page, "4")
    drag(page, 5, 50, 110, 350)
    press(page, "Escape")
    for wanted in ("pedestrian", "ignore region"):
        click(page, 35, 120)
        expect(page.locator("#boxes [aria-current=true]")).to_contain_text(wanted)
    drag(page, 110, 350, 100, 300)  # its corner
    drag(page, 52.5, 175, 62.5, 175)  # its middle
    expect_saved(page, "30 100 71 200", "130 100 171 200", "15 50 110 300")
    press(page, "Delete", "Control+z", "Control+z", "Control+y", "q", "q", "2", "c")
    expect_saved(page, "30 100 71 200", "130 100 171 200", "15 50 110 300")
    expect(page.locator("#boxes .class-2")).to_have_count(1)


@pytest.fixture
def imported(start, visit, tmp_path):
    """A page with a dataset's boxes, reopened, and the first selected."""

    def run(*rows):
        root = release(tmp_path / "data", {"1": rows}, size_wh=(300, 400))
        press(page := visit(start("annotate", root)[1], "first"), "r", "e")
        return page

    return run


def test_resizing_and_back_gives_the_same_box(imported):
    page = imported((1, 100, 100, 141, 200), (1, 10, 10, 80, 90), (3, 200, 10, 210, 20))
    boxes = ["100 100 141 200", "10 10 80 90", "200 10 210 20"]  # the second is not 0.41 wide
    press(page, *["Alt+ArrowDown"] * 20)
    expect_saved(page, "96 100 145 220", *boxes[1:])
    press(page, *["Alt+ArrowUp"] * 20, "e", *["Alt+ArrowDown", "Alt+ArrowUp"] * 20)
    press(page, "e", "Alt+Shift+ArrowUp", "Alt+Shift+ArrowLeft")  # which would leave nothing
    expect_saved(page, *boxes)


def test_a_box_stops_when_its_middle_reaches_the_border(imported):
    page = imported((3, 10, 370, 30, 390), (3, -50, 10, -30, 30))
    press(page, *["Shift+ArrowLeft", "Shift+ArrowDown"] * 6)
    press(page, "e", "ArrowLeft", "ArrowRight")  # one that came outside can only come closer
    expect_saved(page, "-10 390 10 410", "-49 10 -29 30")
    press(page, "q", *["Alt+ArrowLeft"] * 15)
    expect_saved(page, "-10 390 1 410", "-49 10 -29 30")


def test_a_change_of_class_keeps_an_imported_box(imported, tmp_path):
    page = imported((1, 10.5, 10.25, 80, 90))
    press(page, "2", "c")
    expect(page.locator("#boxes .class-2")).to_have_count(1)
    expect(page.locator("#saving")).to_have_text("Saved")
    assert Store(tmp_path / "annotations.sqlite").image(1)["boxes"] == [
        ("0", (2, 10.5, 10.25, 80, 90))
    ]


def test_drawing_beside_the_last_box_draws_and_a_handle_collapses_nothing(start, visit, photos):
    page = visit(start("annotate", photos)[1], "first")
    drag(page, 100, 100, 100, 120)
    drag(page, 102, 101, 102, 121)  # from within a handle's reach of the first one's head
    expect_saved(page, "96 100 104 120", "98 101 106 121")
    click(page, 105, 110)
    drag(page, 102, 101, 102, 120)
    expect_saved(page, "96 100 104 120", "98 101 106 121")
    drag(page, 102, 121, 102, 141)
    expect_saved(page, "96 100 104 120", "94 101 110 141")


def test_a_click_that_slips_selects_and_draws_nothing(start, visit, photos):
    page = visit(start("annotate", photos)[1], "first")
    drag(page, 100, 100, 100, 300)
    for kind, right, down in (("1", 4, 2), ("1", 0, 4), ("1", 12, 3), ("3", 5, 5)):
        press(page, kind, "Escape")
        x, y = on_screen(page, 80, 150)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + right, y + down)
        page.mouse.up()
        expect(page.locator("#boxes [aria-current=true]")).to_have_count(1)
        expect_saved(page, "59 100 141 300")


@pytest.mark.parametrize("count", [397, 1500])
def test_the_list_reaches_every_photo(start, visit, tmp_path, count):
    content = photo(tmp_path / "photos" / "0000.jpg").read_bytes()
    for number in range(count):
        write(tmp_path / "photos" / f"{number:04d}.jpg", content)
    page = visit(start("annotate", tmp_path / "photos")[1], "first")
    page.locator("#images").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    page.click(f"#images li:has-text('{count - 1:04d}.jpg')")
    expect(page.locator("#file")).to_contain_text(f"{count - 1:04d}.jpg")
    page.evaluate("location.hash = 2")
    expect(page.locator("#images [aria-current=true]")).to_be_in_viewport()


def test_notices_lie_beside_the_photo_and_go_with_their_image(start, visit, tmp_path):
    rows = [(3, 10, 10, 90, 90)]
    root = release(tmp_path / "data", {"1": rows, "2": rows}, size_wh=(300, 400))
    page = visit(start("annotate", root)[1], "first")
    photo_area = page.locator("#stage").bounding_box()
    press(page, "e", "Delete")
    expect(page.locator("#notices")).to_contain_text("press Reopen")
    assert page.locator("#stage").bounding_box() == photo_area
    assert page.locator("#notices").bounding_box()["x"] >= photo_area["x"] + photo_area["width"]
    press(page, "d")
    expect(page.locator("#file")).to_contain_text("2.jpg")
    expect(page.locator("#notices")).to_be_empty()


@pytest.mark.parametrize("gap_ms", [0, 450])
def test_a_double_click_finishes_once_and_exports_once(start, visit, photos, tmp_path, gap_ms):
    def double_click(label):
        area = page.locator(f"button:text('{label}')").bounding_box()
        page.mouse.move(area["x"] + area["width"] / 2, area["y"] + area["height"] / 2)
        for count in (1, 2):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            page.wait_for_timeout(gap_ms)

    page = visit(start("annotate", photos)[1] + "#2", "first")
    drag(page, 100, 100, 100, 200)
    look(page)
    double_click("Finish")  # on the last image, Reopen takes the button's place
    expect(page.locator("#status")).to_have_text("in review")
    expect(page.locator("button:text('Reopen')")).to_be_visible()
    double_click("Export")
    expect(page.locator("#notices")).to_contain_text("Wrote 1 train images")
    expect(page.locator("button:text-is('Export')")).to_be_enabled()
    assert [path.name for path in tmp_path.glob("*export*")] == ["annotations_export"]


def test_typing_in_the_filter_gives_no_shortcuts(imported):
    page = imported((1, 100, 100, 141, 200))
    page.focus("#filter")
    press(page, "ArrowDown", "ArrowDown")
    expect(page.locator("#filter")).to_have_value("returned")
    expect_saved(page, "100 100 141 200")
