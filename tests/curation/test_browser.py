"""The two servers' pages, in headless Chromium."""

import shutil

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.builders import box, photo, release, write
from widerperson import Detections, read_annotations
from widerperson import write as write_as
from widerperson.data.images import read_rgb

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")
SPOT = (40, 60, 120, 200)  # white, on the upright picture of 300 by 400

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """A window of one person's own, in which any script error fails the test."""
    windows, errors = [], []

    def run(address, person=None):
        windows.append(browser.new_context(viewport=dict(width=1280, height=800)))
        page = windows[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        if person:
            page.fill("#login input", person)
            page.keyboard.press("Enter")
            expect(page.locator("#stage img")).to_be_visible()
        return page

    yield run
    for window in windows:
        window.close()
    assert not errors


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


def on_screen(page, x, y):
    area = page.locator("#stage").bounding_box()
    return area["x"] + x * area["width"] / 300, area["y"] + y * area["height"] / 400


def drag(page, x1, y1, x2, y2):
    page.mouse.move(*on_screen(page, x1, y1))
    page.mouse.down()
    page.mouse.move(*on_screen(page, x2, y2), steps=3)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def look(page):
    """A verdict on an image that has only just appeared is taken for a double click."""
    expect(page.locator("#stage img")).to_be_visible()
    page.wait_for_timeout(450)


def expect_saved(page, *boxes):
    expect(page.locator("#boxes li span:last-child")).to_have_text(list(boxes))
    expect(page.locator("#saving")).to_have_text("Saved")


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

    page.reload()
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
        press(reviewer, "Enter")
        expect(reviewer.locator("#status")).to_have_text("to do")
    press(page, "a")
    expect(page.locator("#status")).to_have_text("sent back")
    expect(page.locator("#votes")).to_contain_text("second: wrong (<b>feet</b>)")
    look(page)
    page.dblclick("button:text('Finish')", delay=100)
    expect(page.locator("#status")).to_have_text("to do")
    for reviewer, key in zip(reviewers, "yny", strict=True):
        reviewer.reload()
        expect(reviewer.locator("#stage img")).to_be_visible()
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
    page.mouse.click(*on_screen(page, 30, 110))
    expect_saved(page, "30 100 71 200")
    page.click("text=Take all")
    expect(page.locator("#suggested rect")).to_have_count(0)

    press(page, "4")
    drag(page, 5, 50, 110, 350)
    press(page, "Escape")
    for wanted in ("pedestrian", "ignore region"):
        page.mouse.click(*on_screen(page, 35, 120))
        expect(page.locator("#boxes [aria-current=true]")).to_contain_text(wanted)
    drag(page, 110, 350, 100, 300)  # its corner
    drag(page, 52.5, 175, 62.5, 175)  # its middle
    expect_saved(page, "30 100 71 200", "130 100 171 200", "15 50 110 300")
    press(page, "Delete", "Control+z", "Control+z", "Control+y", "q", "q", "2", "c")
    expect_saved(page, "30 100 71 200", "130 100 171 200", "15 50 110 300")
    expect(page.locator("#boxes .class-2")).to_have_count(1)


def test_a_submission_through_the_leaderboards_form(start, visit, tmp_path):
    truth = release(tmp_path / "data", {"1": [(1, 0, 0, 50, 120), (1, 90, 0, 140, 120)]}, "test")
    write_as(Detections.from_images({"1": [[0, 0, 50, 120, 1]]}), tmp_path / "a.zip", "widerperson")
    page = visit(start("leaderboard", truth)[1])
    page.fill("[name=person]", "first")
    page.fill("[name=method]", "<script>")
    for file, said in (
        (write(tmp_path / "b.zip", "text"), "cannot be read as a zip"),
        (tmp_path / "a.zip", "ranked 1"),
    ):
        page.set_input_files("[name=file]", file)
        page.click("text=Score it")
        expect(page.locator(".message")).to_contain_text(said)
    expect(page.locator("tbody td")).to_contain_text(["1", "<script>", "first", "50.00"])
