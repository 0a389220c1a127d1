"""Reviews that move on while someone has the image open, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.builders import release
from tests.curation.annotating import expect_saved, look, press
from widerperson.curation.annotation.merging import Change
from widerperson.curation.annotation.store import Store

BOX = "10 10 90 90"

pytestmark = pytest.mark.slow


@pytest.fixture
def address(start, tmp_path):
    rows = [(3, 10, 10, 90, 90)]
    root = release(tmp_path / "data", {"1": rows, "2": rows}, size_wh=(300, 400))
    return start("annotate", root)[1]


@pytest.fixture
def store(address, tmp_path):
    """Through which the other people act."""
    return Store(tmp_path / "annotations.sqlite")


def vote(store, verdicts, image=1):
    for number, is_correct in enumerate(verdicts):
        store.vote(image, f"voter {number}", store.image(image)["revision"], is_correct, "")


def test_typing_stays_typing_when_the_image_is_sent_back(visit, address, store):
    page = visit(address, "reviewer")
    page.click("#comment")
    page.keyboard.type("the l")
    vote(store, [False, False])
    expect(page.locator("#status")).to_have_text("sent back")
    press(page, "e", "Backspace", "e", "f", "t", "Enter", "e", "Backspace")
    expect(page.locator("#comment")).to_have_value("the left")
    expect(page.locator("#notices")).to_contain_text("sent back. Your comment was not sent.")
    expect(page.locator("button:text('Wrong')")).to_be_disabled()
    expect_saved(page, BOX)
    assert store.image(1)["status"] == "returned"


def test_enter_in_the_comment_casts_no_vote(visit, address, store):
    page = visit(address, "reviewer")
    look(page)
    page.click("#comment")
    press(page, "Enter", "n", "o", "Enter")
    expect(page.locator("#comment")).to_have_value("no")
    expect(page.locator("#notices")).to_contain_text("sent with your vote")
    assert store.image(1)["votes_cast"] == 0
    press(page, "Escape", "n")
    expect(page.locator("#file")).to_contain_text("2.jpg")
    vote(store, [False])
    assert sorted(each["comment"] for each in store.image(1)["votes"]) == ["", "no"]


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_late_save_waits_for_its_author_to_keep_or_discard_it(visit, address, store, is_kept):
    vote(store, [False, False])
    page = visit(address, "late")
    page.route("**/changes", lambda route: route.abort())
    press(page, "e", "ArrowRight", "ArrowRight")
    expect(page.locator("#saving")).to_contain_text("still trying")
    store.finish(1, "author", 0)
    vote(store, [True] * 3)
    page.unroute("**/changes")
    expect(page.locator("#status")).to_have_text("accepted")
    expect(page.locator("#late")).to_contain_text("cancels its votes (3)")
    press(page, "d")
    expect(page.locator("#notices")).to_contain_text("First keep or discard")
    assert store.image(1)["status"] == "accepted"

    page.click("text=Keep my changes" if is_kept else "text=Discard them")
    expect_saved(page, "12 10 92 90" if is_kept else BOX)
    expect(page.locator("#late")).to_be_hidden()
    assert store.image(1)["status"] == ("draft" if is_kept else "accepted")


def test_a_reviewer_is_told_when_their_image_is_reopened(visit, address, store):
    vote(store, [True])
    page = visit(address, "reviewer")
    change = Change("new", None, (3, 100, 100, 150, 150))
    store.change(1, "author", "step", [change], reopens=store.image(1)["review"])
    expect(page.locator("#notices")).to_contain_text("reopened and changed this image")
    expect(page.locator("#votes")).to_contain_text("author reopened it, which cancelled 1 vote")


def test_the_list_follows_what_others_do_to_other_images(visit, address, store):
    page = visit(address, "reviewer")
    vote(store, [False, False], image=2)
    expect(page.locator("#images .status")).to_have_text(["in review", "sent back"])
