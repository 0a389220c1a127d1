"""Suggestions lose nobody and double nobody, on the API and in headless Chromium."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.builders import box, photo, write
from tests.curation.annotating import Person, click, drag, expect_saved, look, press, reload
from widerperson.curation.annotation.app import annotation_app

# The first two are neighbours, whose boxes have an IoU of 0.61.
FOUND = [(100, 100, 41, 100), (110, 100, 41, 100), (200, 250, 41, 100)]
LEFT, RIGHT, APART = "100 100 141 200", "110 100 151 200", "200 250 241 350"


@pytest.fixture
def source(tmp_path):
    return photo(tmp_path / "photos" / "a.jpg", (300, 400)).parent


def detections(folder, found=FOUND):
    rows = [box(*xywh, image_id="a.jpg", score=0.9 - at / 100) for at, xywh in enumerate(found)]
    return write(folder / "found.json", rows)


@pytest.fixture
def address(start, source, tmp_path):
    return start("annotate", source, "--suggestions", detections(tmp_path))[1]


def offered(person):
    return person.client.get("/api/images/1/suggestions").json


def take_all(person):
    taken = {each["id"]: [1, *each["box_xyxy"]] for each in offered(person)}
    changes = [dict(id=name, after=after) for name, after in taken.items()]
    return person.post("changes", changes=changes, fates=[dict(id=n, after=n) for n in taken]).json


def expect_open(page, count):
    expect(page.locator("#suggested rect")).to_have_count(count)


def test_a_fate_is_settled_once_and_outlasts_a_restart_with_another_order(source, tmp_path):
    database = tmp_path / "labels.sqlite"
    app = annotation_app(source, database, suggestions=detections(tmp_path))
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda name: take_all(Person(app, name)), "abc"))
    assert sorted(len(reply["notices"]) for reply in replies) == [0, 1, 1]
    (deleted, before), (corrected, old), _ = (person := Person(app, "a")).state()["boxes"]
    person.draw(deleted, None, before)
    person.draw(corrected, [1, 0, 0, 41, 100], old)
    boxes = person.state()["boxes"]
    app = annotation_app(source, database, suggestions=detections(tmp_path, FOUND[::-1]))
    assert (len(boxes), take_all(Person(app, "d"))["boxes"]) == (2, boxes)


def test_an_undone_take_stays_taken_if_someone_has_corrected_its_box(source, tmp_path):
    app = annotation_app(source, tmp_path / "db", suggestions=detections(tmp_path, FOUND[:1]))
    [(name, taken)] = take_all(person := Person(app, "a"))["boxes"]
    Person(app, "b").draw(name, [1, 0, 0, 41, 100], taken)
    undone = person.draw(name, None, taken, fates=[dict(id=name, before=name, after=None)]).json
    assert (len(undone["boxes"]), undone["fates"]) == (1, {name: name})


def test_a_repeated_detection_is_offered_once_and_one_outside_the_photo_never(source, tmp_path):
    found = detections(tmp_path, [FOUND[0], (100.2, 100, 41, 100), (300, 0, 41, 100)])
    person = Person(annotation_app(source, tmp_path / "db", suggestions=found), "a")
    assert [each["box_xyxy"] for each in offered(person)] == [[100, 100, 141, 200]]


def test_detections_that_give_one_pedestrian_are_offered_once(source, tmp_path):
    wider, nearly = (90, 100, 61, 100), (95, 101, 52, 100)
    found = detections(tmp_path, [FOUND[0], wider, nearly, FOUND[1]])
    person = Person(annotation_app(source, tmp_path / "db", suggestions=found), "a")
    assert [each["box_xyxy"][0] for each in offered(person)] == [100, 110]


@pytest.mark.parametrize("fates", ["s1", [dict(id="s1", after=5)], [dict(after="x")], [None]])
def test_a_bad_fate_is_refused_with_all_that_came_with_it(source, tmp_path, fates):
    person = Person(annotation_app(source, tmp_path / "db"), "a")
    refused = person.draw("x", [1, 0, 0, 41, 100], fates=fates)
    assert (refused.status_code, person.state()["boxes"]) == (400, [])


@pytest.mark.slow
def test_a_click_selects_and_taking_one_leaves_its_neighbour(visit, address):
    page = visit(address, "first")
    click(page, 102, 150)
    expect_open(page, 3)
    expect_saved(page)
    press(page, "t")
    expect_saved(page, LEFT)
    expect_open(page, 2)
    for is_box in (True, False):  # where the two overlap
        click(page, 120, 120)
        expect(page.locator("#boxes [aria-current=true]")).to_have_count(int(is_box))
    page.click("button:text-is('Take')")
    expect_saved(page, LEFT, RIGHT)
    press(page, "Control+z")
    expect_saved(page, LEFT)
    expect_open(page, 2)


@pytest.mark.slow
def test_a_corrected_deleted_or_dismissed_one_is_not_taken_again(visit, address):
    page = visit(address, "first")
    page.click("text=Take all")
    press(page, "e", *["Shift+ArrowUp"] * 6, "q", "Delete")
    expect_saved(page, corrected := "100 40 141 140", RIGHT)
    reload(page)
    expect_saved(page, corrected, RIGHT)
    expect_open(page, 0)
    page.click("text=Restore dismissed")
    expect_open(page, 1)
    click(page, 220, 300)
    press(page, "Delete")
    expect_saved(page, corrected, RIGHT)
    other = visit(address, "second")
    expect_saved(other, corrected, RIGHT)
    expect_open(other, 0)
    press(page, "Control+z")
    page.click("text=Take all")
    expect_saved(page, corrected, RIGHT, APART)


@pytest.mark.slow
def test_the_keys_go_through_the_suggestions_in_turn(visit, address):
    page = visit(address, "first")
    press(page, "e", "t", "e", "Delete", "e", "t")
    expect_saved(page, LEFT, APART)
    expect_open(page, 0)


@pytest.mark.slow
def test_a_drawn_box_stands_for_one_suggestion_wherever_it_is_moved(visit, address):
    page = visit(address, "first")
    drag(page, 130.3, 100, 130.3, 200)
    expect_saved(page, RIGHT)
    expect_open(page, 2)
    press(page, *["Shift+ArrowLeft"] * 6)  # across the neighbour
    page.click("text=Take all")
    expect_saved(page, "50 100 91 200", LEFT, APART)


@pytest.mark.slow
def test_two_people_who_take_all_get_each_box_once(visit, address):
    first, second = (visit(address, name) for name in ("first", "second"))
    second.route("**/api/images/1", lambda route: route.abort())  # so that it hears of nothing
    for page in (first, second):
        page.click("text=Take all")
        expect_saved(page, LEFT, RIGHT, APART)
    expect(second.locator("#notices")).to_contain_text("already taken")
    with second.expect_response("**/changes"):
        press(second, "Control+z")
    expect_saved(second, LEFT, RIGHT, APART)  # they are the other's boxes


@pytest.mark.slow
def test_a_box_that_is_nudged_across_a_suggestion_and_back_leaves_it_on_offer(visit, address):
    page = visit(address, "first")
    drag(page, 170.3, 250, 170.3, 350)
    press(page, *["Shift+ArrowRight"] * 9, *["Shift+ArrowLeft"] * 9)
    expect_saved(page, drawn := "150 250 191 350")
    page.click("text=Take all")
    expect_saved(page, drawn, LEFT, RIGHT, APART)


@pytest.mark.slow
def test_take_all_gives_no_box_twice_in_a_real_crowd(start, visit, reference):
    found = (crowds := reference / "crowds") / "detr_r50_coco.json"
    served = start("annotate", crowds / "val.json", "--blank", "--suggestions", found)[1]
    page = visit(f"{served}#28", "first")
    page.click("text=Take all")
    expect(page.locator("#saving")).to_have_text("Saved")
    boxes = page.locator("#boxes li").all_text_contents()
    assert len(set(boxes)) == len(boxes) > 20


@pytest.mark.slow
def test_a_reviewer_sees_no_suggestions(visit, address):
    page = visit(address, "first")
    drag(page, 20, 20, 20, 80)
    look(page)
    press(page, "f")
    expect(page.locator("#status")).to_have_text("in review")
    reviewer = visit(address, "second")
    expect_open(reviewer, 0)
    expect(reviewer.locator("#suggesting")).to_be_hidden()
    press(reviewer, "r")
    expect_open(reviewer, 3)
