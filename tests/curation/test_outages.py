"""Two people on the real page and the real server, with a network that the test runs.

The test knows only what each person sees and what the database holds. A box is known by its top
left corner. All versions of one share their x, and each edit gives a y that was never used.
Set OUTAGE_SEEDS for a longer run.
"""

import json
import os
import random
from collections import Counter
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.builders import box, photo, write
from tests.curation.annotating import Person
from widerperson.curation.annotation.app import annotation_app
from widerperson.curation.annotation.store import Store

SEEDS = int(os.environ.get("OUTAGE_SEEDS", "4"))
SIZE_PX, WIDTH_PX, HEIGHT_PX = 1000, 41, 100
SUGGESTED = P, Q, R = [(0, 0), (50, 0), (100, 0)]

pytestmark = pytest.mark.slow


class Server:
    def __init__(self, folder):
        self.folder, self.annotators = folder, []
        photo(folder / "photos" / "a.jpg", (SIZE_PX, SIZE_PX))
        found = [box(*at, WIDTH_PX, HEIGHT_PX, image_id="a.jpg", score=0.9) for at in SUGGESTED]
        write(folder / "found.json", found)
        self.restart()
        self.store = Store(folder / "labels.sqlite")
        self.columns, self.rows = count(200, 3), count(20)

    def restart(self):
        photos, database, found = (
            self.folder / n for n in ("photos", "labels.sqlite", "found.json")
        )
        self.app = annotation_app(photos, database, suggestions=found)
        for annotator in self.annotators:
            annotator.client = Person(self.app, annotator.name).client
            while annotator.requests or annotator.replies:
                annotator.lose()

    def boxes(self):
        return Counter((int(x), int(y)) for _, (_, x, y, *_) in self.store.image(1)["boxes"])

    def settled_columns(self):
        return {int(name[1:].split("_")[0]) for name in self.store.image(1)["fates"]}


class Annotator:
    """One person's page, with an account of what they asked for since it last said Saved."""

    def __init__(self, page, server, name):
        self.server, self.name, self.client = server, name, Person(server.app, name).client
        self.requests, self.replies, self.notices, self.drag = [], [], [], None
        self.clear_account()
        server.annotators.append(self)
        self.page = page
        self.page.route("**/*", self.serve_file)
        self.load()

    def clear_account(self):
        self.may_add, self.may_remove = Counter(), Counter()  # each asking is good for one time
        self.to_appear, self.to_go, self.taken = set(), set(), Counter()
        self.moved_from, self.is_told, self.must_be_told = {}, False, False

    def serve_file(self, route):
        reply = self.client.get(urlsplit(route.request.url).path)
        route.fulfill(status=reply.status_code, body=reply.data, content_type=reply.content_type)

    def load(self):
        """A request of the page before may still arrive, but nobody hears its reply."""
        self.requests = [each | dict(number=None) for each in self.requests if each.get("body")]
        self.replies, self.drag, self.saving, self.boxes = [], None, "", Counter()
        self.page.goto("http://localhost/")
        self.play("look")
        while not self.saving:
            self.deliver(next(r for r in self.requests if r["number"] is not None))
            self.hear()
        expect(self.page.locator("#stage img")).to_be_visible()

    def play(self, *move):
        seen = json.loads(self.page.evaluate("move => play(move)", list(move)))
        self.boxes, self.saving = Counter(map(tuple, seen["boxes"])), seen["saving"]
        self.requests += seen["requests"]
        self.notices += seen["notices"]
        self.is_told |= bool(seen["notices"])
        self.is_locked = seen["isLocked"]
        assert not any(text.startswith(("That failed", "Not saved")) for text in seen["notices"])
        if self.saving == "Saved":
            assert not self.to_appear, "an edit was dropped under Saved"
            assert self.is_told or not self.to_go, "a deletion was dropped with no notice"
            assert self.is_told or not self.must_be_told, "a clash had no notice"
            self.clear_account()
        return seen

    # The network

    def deliver(self, request):
        self.requests.remove(request)
        before, settled = self.server.boxes(), self.server.settled_columns()
        sent = dict(data=request.get("body"), headers=request["headers"])
        method = "POST" if request.get("body") else "GET"
        reply = self.client.open(f"/{request['url']}", method=method, **sent)
        assert reply.status_code in (200, 409)
        if request["number"] is not None:
            self.replies.append((request["number"], reply.status_code, reply.json))
        self.check(before, self.server.boxes(), settled)

    def check(self, before, after, settled_columns):
        added, removed = after - before, before - after
        assert not removed - self.may_remove, "a box was changed by someone who had not seen it"
        assert not added - self.may_add, "a box came back unasked"
        for corner in added:
            is_retaken = corner[0] in settled_columns and self.may_add[corner] <= self.taken[corner]
            assert not is_retaken, "a suggestion was taken twice"
            if self.moved_from.pop(corner, None) and corner[0] not in {x for x, _ in removed}:
                self.must_be_told = True
        self.may_add -= added
        self.may_remove -= removed
        self.taken -= added
        self.to_appear -= set(after)
        for annotator in self.server.annotators:
            annotator.to_go -= set(removed)
        self.to_go &= set(after)

    def hear(self, at=0):
        self.play("answer", *self.replies.pop(at))

    def lose(self):
        """A reply, or else a request."""
        number = self.replies.pop(0)[0] if self.replies else self.requests.pop(0)["number"]
        if number is not None:
            self.play("lose", number)

    def time_out(self):
        """The page gives up on a request, which may yet arrive."""
        if (number := self.requests[0]["number"]) is not None:
            self.requests[0]["number"] = None
            self.play("lose", number)

    def catch_up(self):
        for _ in range(3):  # the page waits to retry, and then to refresh
            self.play("wait")
            while self.requests or self.replies:
                self.hear() if self.replies else self.deliver(self.requests[0])
            if self.saving == "Not saved":
                self.play("key", "r")
        assert self.saving == "Saved" or self.drag  # during which keys do nothing

    # The person

    def edit(self, *move, is_take=False):
        before = self.boxes
        self.play(*move)
        self.ask(before - self.boxes, self.boxes - before, is_take)

    def ask(self, removed, added, is_take=False):
        self.may_remove += removed
        self.may_add += added
        self.to_appear -= set(removed)
        self.to_go = (self.to_go | set(removed)) - set(added)
        if is_take:
            self.taken += added
        else:  # a suggestion's own box need not appear, as someone may have settled it first
            self.to_appear |= set(added) - set(SUGGESTED)

    def take_all(self):
        self.edit("press", "takeSuggestions", is_take=True)

    def delete(self, corner):
        self.play("select", corner)
        self.edit("key", "Delete")

    def undo(self):
        self.edit("key", "z", True)

    def draw(self):
        x, y = next(self.server.columns), 500
        self.play("begin", x + WIDTH_PX / 2, y)
        self.edit("release", x + WIDTH_PX / 2, y + HEIGHT_PX)
        return x, y

    def grab(self, corner):
        self.play("select", corner)
        self.play("grab", *corner)
        self.drag = corner

    def drop(self):
        (x, y), self.drag = self.drag, None
        corner = x, next(self.server.rows) + (200 if y < 200 else 0)  # too far for a click
        if self.play("release", *corner)["notices"] and self.is_locked:
            return None
        assert corner in self.boxes, "a drag was dropped with no notice"
        if (x, y) not in self.may_add or (x, y) in self.moved_from:
            self.moved_from[corner] = x, y
        self.ask(Counter([(x, y)]), Counter([corner]))
        return corner

    def move(self, corner):
        self.grab(corner)
        return self.drop()


@pytest.fixture(scope="module")
def pages(browser):
    pages = [browser.new_page(viewport=dict(width=1280, height=800)) for _ in range(2)]
    for page in pages:
        page.add_init_script(path=Path(__file__).with_name("outages.js"))
        page.on("dialog", lambda dialog: dialog.accept())
    return pages


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path)


@pytest.fixture
def people(pages, server):
    yield [Annotator(page, server, name) for page, name in zip(pages, "ab", strict=True)]
    for page in pages:
        page.unroute("**/*")


def settled(people):
    """The boxes, once the network has mended and both pages show what the database holds."""
    for person in people * 2:
        if person.drag:
            person.drop()
        person.catch_up()
    boxes = people[0].server.boxes()
    assert [person.boxes for person in people] == [boxes, boxes]
    return sorted(boxes.elements())


def lose_the_reply(person):
    person.deliver(person.requests[0])
    person.lose()


def what_can_happen(person, rng):
    """Pairs of a weight and an event."""
    server, corner = person.server, rng.choice(sorted(person.boxes) or [None])
    events = [(4, lambda: person.play("wait")), (0.3, server.restart), (0.15, person.load)]
    events += [(1, person.catch_up)]
    events += [(0.3, lambda: server.store.finish(1, "third", server.store.image(1)["revision"]))]
    if person.requests:
        events += [(8, lambda: person.deliver(rng.choice(person.requests)))]
        events += [(2, person.lose), (1, person.time_out)]
    if person.replies:
        events += [(8, lambda: person.hear(rng.randrange(len(person.replies)))), (3, person.lose)]
    if person.drag:
        return [*events, (4, person.drop)]
    if person.is_locked:
        return [*events, (6, lambda: person.play("key", "r"))]
    events += [(2, person.take_all), (0.7, person.draw), (2, person.undo)]
    events += [(1, lambda: person.edit("key", "y", True))]
    events += [(0.7, lambda: person.play("press", "restoreDismissed"))]
    if corner:
        events += [(3, lambda: person.grab(corner)), (2, lambda: person.move(corner))]
        events += [(2, lambda: person.delete(corner))]
    return events


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_edit_goes_without_a_notice_and_nothing_comes_back_unasked(people, seed):
    rng = random.Random(seed)
    for _ in range(150):
        weights, events = zip(*what_can_happen(rng.choice(people), rng), strict=True)
        rng.choices(events, weights)[0]()
    settled(people)


@pytest.mark.parametrize("draws_first", [False, True])
def test_two_people_take_all_and_correct_different_boxes_in_an_outage(people, server, draws_first):
    wanted = [R]
    for person, corner in zip(people, (P, Q), strict=True):
        if draws_first:
            wanted.append(person.draw())
        person.take_all()
        person.lose()
        wanted.append(person.move(corner))
    server.restart()
    assert settled(people) == sorted(wanted)


@pytest.mark.parametrize("is_undone", [False, True])
def test_what_follows_a_take_all_whose_reply_was_lost_still_applies(people, server, is_undone):
    (person := people[0]).take_all()
    lose_the_reply(person)
    if is_undone:
        person.undo()
    else:
        for corner in SUGGESTED:
            person.delete(corner)
    server.restart()
    assert (settled(people), person.notices) == ([], [])


def test_a_retry_does_not_undo_another_persons_deletion(people):
    first, second = people
    drawn = first.draw()
    lose_the_reply(first)
    second.catch_up()
    second.delete(drawn)
    second.catch_up()
    assert settled(people) == []


def test_a_save_that_returns_during_a_drag_overwrites_nobodys_edit(people):
    first, second = people
    first.take_all()
    settled(people)
    theirs = second.move(P)
    second.catch_up()
    first.delete(Q)
    first.grab(P)
    first.catch_up()
    mine = first.drop()
    assert settled(people) == sorted([theirs, mine, R])
    assert "Both are kept" in first.notices[0]


def test_unsaved_edits_outlast_a_reload_and_apply_once(people, server):
    (person := people[0]).take_all()
    lose_the_reply(person)
    moved = person.move(P)
    person.delete(Q)
    server.restart()
    person.load()
    assert (settled(people), person.notices) == ([moved, R], [])


def test_the_notice_of_a_clash_outlasts_a_lost_reply_and_later_moves_follow_ones_own_box(people):
    first, second = people
    first.take_all()
    settled(people)
    theirs, mine = first.move(P), second.move(P)
    first.catch_up()
    lose_the_reply(second)
    mine = second.move(second.move(mine))
    assert settled(people) == sorted([theirs, mine, Q, R])
    assert len(second.notices) == 1
    second.edit("key", "Delete")  # it is still selected
    assert settled(people) == [theirs, Q, R]
