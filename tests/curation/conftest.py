import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


@pytest.fixture
def start(tmp_path):
    """Starts one of our servers on a free port of loopback. Gives its process and its address."""
    started = []

    def run(*arguments, port=0):
        command = [sys.executable, "-m", "widerperson", *map(str, arguments), "--port", str(port)]
        started.append(
            server := subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
        )
        said = ""
        for line in server.stderr:
            if found := re.search(r"http://127\.0\.0\.1:\d+/", said := said + line):
                return server, found[0]
        pytest.fail(said)

    yield run
    for server in started:
        server.kill()
        server.communicate()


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
