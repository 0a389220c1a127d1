"""Using the annotation server: through its API, and on its page with a photo of 300 by 400."""

import secrets

from playwright.sync_api import expect


class Person:
    def __init__(self, app, secret):
        self.client = app.test_client()
        self.client.post("/api/login", json=dict(secret=secret))

    def state(self, image=1):
        return self.client.get(f"/api/images/{image}").json

    def post(self, action, image=1, **fields):
        revision = self.state(image).get("revision")
        body = dict(revision=revision, id=secrets.token_hex(8), fates=[]) | fields
        return self.client.post(f"/api/images/{image}/{action}", json=body)

    def draw(self, name, after, before=None, image=1, **fields):
        changes = [dict(id=name, before=before, after=after)]
        return self.post("changes", image, changes=changes, **fields)

    def vote(self, is_correct, **fields):
        return self.post("votes", is_correct=is_correct, comment="", **fields)


def on_screen(page, x, y):
    area = page.locator("#stage").bounding_box()
    return area["x"] + x * area["width"] / 300, area["y"] + y * area["height"] / 400


def click(page, x, y):
    page.mouse.click(*on_screen(page, x, y))


def drag(page, x1, y1, x2, y2):
    page.mouse.move(*on_screen(page, x1, y1))
    page.mouse.down()
    page.mouse.move(*on_screen(page, x2, y2), steps=3)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def reload(page):
    """The photo comes after the list of boxes, and takes no click until it is there."""
    page.reload()
    expect(page.locator("#stage img")).to_be_visible()


def look(page):
    """A verdict on an image that has only just appeared is taken for a double click."""
    expect(page.locator("#stage img")).to_be_visible()
    page.wait_for_timeout(450)


def expect_saved(page, *boxes):
    expect(page.locator("#boxes li span:last-child")).to_have_text(list(boxes))
    expect(page.locator("#saving")).to_have_text("Saved")
