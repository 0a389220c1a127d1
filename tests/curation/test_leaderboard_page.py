"""The leaderboard's page, in headless Chromium."""

import os
import zipfile

import pytest
from playwright.sync_api import expect

from tests.builders import counted, release, write
from tests.curation.test_leaderboard import zipped
from widerperson import Detections
from widerperson import write as write_as
from widerperson.curation.leaderboard.board import Board

LONG = "faster_rcnn_r50_fpn_1x_widerperson_baseline_with_repulsion_loss_and_soft_nms_v2"
CHINESE = "密集行人检测" * 13

pytestmark = pytest.mark.slow


@pytest.fixture
def page(start, visit, tmp_path):
    truth = release(tmp_path / "data", {"1": [(1, 0, 0, 50, 120), (1, 90, 0, 140, 120)]}, "test")
    return visit(start("leaderboard", truth, "--title", LONG)[1])


@pytest.fixture
def upload(tmp_path):
    write_as(Detections.from_images({"1": [[0, 0, 50, 120, 1]]}), tmp_path / "a.zip", "widerperson")
    return tmp_path / "a.zip"


def fill(page, person, method, file):
    page.wait_for_load_state()  # an entry leads to a new page, whose script comes after its table
    page.fill("[name=person]", person)
    page.fill("[name=method]", method)
    page.set_input_files("[name=file]", file)


def test_a_refusal_keeps_the_form_and_an_entry_is_told_its_score(page, upload, tmp_path):
    fill(page, "first", "<script>", write(tmp_path / "b.zip", "text"))
    page.click("text=Score it")
    expect(page.locator(".message")).to_contain_text("cannot be read as a zip")
    page.set_input_files("[name=file]", upload)
    page.click("text=Score it")
    expect(page.locator("[role=alert]")).to_contain_text("miss rate of 50.00% on hard")
    expect(page.locator("tbody td")).to_contain_text(["1", "<script>", "first", "50.00"])


def test_a_zip_that_is_rebuilt_after_a_refusal_has_to_be_chosen_again(page, upload, tmp_path):
    fill(page, "first", "method", file := write(tmp_path / "b.zip", "text"))
    page.click("text=Score it")
    expect(page.locator(".message")).to_contain_text("cannot be read as a zip")
    write(file, upload.read_bytes())
    os.utime(file, (0, 2**30))  # as a rebuilding takes longer than this test
    page.click("text=Score it")
    expect(page.locator(".message")).to_contain_text("changed or moved since you chose it")
    page.set_input_files("[name=file]", file)
    page.click("text=Score it")
    expect(page.locator("[role=alert]")).to_contain_text("miss rate of 50.00% on hard")


def test_a_damaged_zip_and_equal_scores_are_each_told_their_cause(page, tmp_path):
    rows = [(0, 0, 50, 120, 1), (200, 0, 250, 120, 1), (300, 0, 350, 120, 1)]
    whole = zipped({"1.txt": counted(rows)}, zipfile.ZIP_LZMA)
    fill(page, "first", "method", write(tmp_path / "a.zip", whole[:44] + b"\xff" * 9 + whole[53:]))
    page.click("text=Score it")
    expect(page.locator(".message")).to_contain_text("submission.zip: cannot be read as a zip")
    page.set_input_files("[name=file]", write(tmp_path / "b.zip", whole))
    page.click("text=Score it")
    expect(page.locator("[role=alert]")).to_contain_text("miss rate of 100.00% on hard")
    expect(page.locator("[role=alert]")).to_contain_text("All 3 scores are 1")


def test_a_double_click_sends_once_and_shows_that_it_is_under_way(page, upload, tmp_path):
    held = []

    def hold(route):
        held.append(route)
        page.evaluate("document.title = 'held'")  # so that the test can wait for it

    page.route("**/api/entries", hold)
    fill(page, "first", "method", upload)
    page.dblclick("text=Score it")
    expect(page).to_have_title("held")
    expect(page.locator("form button")).to_be_disabled()
    expect(page.locator("form button")).to_have_text("Scoring…")
    expect(page.locator("#progress")).to_contain_text("Uploading")
    held[0].abort()
    expect(page.locator("#progress")).to_contain_text("did not answer")
    assert len(held) == 1
    page.unroute("**/api/entries")
    page.dblclick("text=Score it")
    expect(page.locator("[role=alert]")).to_contain_text("Entry 1 is ranked 1 of 1")
    assert len(Board(tmp_path / "leaderboard.sqlite").ranking()) == 1


def test_long_names_leave_every_score_in_view_served_or_exported(cli, page, upload, tmp_path):
    for number, name in enumerate((LONG, CHINESE), start=1):
        fill(page, name, name, upload)
        page.click("text=Score it")
        expect(page.locator("tbody tr")).to_have_count(number)
    exported = tmp_path / "board.html"
    cli("leaderboard", "export", exported, "--database", tmp_path / "leaderboard.sqlite")
    for address in (page.url, exported.as_uri()):
        page.goto(address)
        for width in (1280, 830, 390):
            page.set_viewport_size(dict(width=width, height=800))
            areas = [cell.bounding_box() for cell in page.locator("td:has-text('50.00')").all()]
            assert len(areas) == 6
            assert all(0 <= area["x"] <= width - area["width"] for area in areas)
            assert page.evaluate("document.documentElement.scrollWidth") == width
