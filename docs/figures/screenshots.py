"""Takes report.png and annotation.png, from generated scenes. Needs Chromium on the PATH."""

import io
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import PIL.Image
from playwright.sync_api import expect, sync_playwright

import widerperson
from widerperson.data import Role
from widerperson.data.scenes import write_scenes

FIGURES = Path(__file__).parent
SCENES = 120  # `compare` warns under 100
# For each made-up detector: its jitter as a share of a box's size, and its miss rate at 80 px.
DETECTORS = {"baseline": (0.08, 0.1), "improved": (0.065, 0.05)}
FALSE_BOXES = 2  # in each scene
COMMAND = (sys.executable, "-m", "widerperson")
QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


def made_up_detections(
    truth: widerperson.Annotations, jitter: float, missed_share: float, rng: np.random.Generator
) -> widerperson.Detections:
    """The true boxes with noise, a few of them dropped, and a few false ones added."""
    found = {}
    for image, rows in zip(truth.images, truth.rows_by_image(), strict=True):
        people = truth.boxes_xyxy[rows[truth.roles[rows] == Role.PERSON]]
        sizes = np.tile(people[:, 2:] - people[:, :2], 2)
        errors = rng.normal(0, jitter, people.shape)
        scores = 1 - 3 * np.abs(errors).mean(axis=1) - rng.exponential(0.08, len(people))
        is_kept = rng.random(len(people)) > missed_share * 80 / sizes[:, 1]  # small ones go first
        true = np.column_stack([people + errors * sizes, scores])[is_kept]
        corners = rng.uniform((0, 100), (470, 280), (FALSE_BOXES, 2))
        ends = corners + rng.uniform(30, 100, (FALSE_BOXES, 1)) * (0.41, 1)
        false = np.column_stack([corners, ends, rng.beta(3, 5, FALSE_BOXES)])
        found[image.id] = np.vstack([true, false])
    return widerperson.Detections.from_images(found)


@contextmanager
def annotation_server(folder: Path) -> Iterator[str]:
    """Serves `folder/scenes` on a free port of loopback, and gives the address."""
    command = [*COMMAND, "annotate", "scenes", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stderr)
            yield next(filter(None, found))[0]
        finally:
            server.kill()


with TemporaryDirectory() as temporary, sync_playwright() as playwright:
    folder, rng = Path(temporary), np.random.default_rng(0)
    write_scenes(folder / "scenes", "val", SCENES, rng)
    truth = widerperson.read_annotations(folder / "scenes")
    for name, faults in DETECTORS.items():
        detections = made_up_detections(truth, *faults, rng)
        widerperson.write(detections, folder / f"{name}.zip", "widerperson")
    compare = [
        *COMMAND,
        "compare",
        "scenes",
        "baseline.zip",
        "improved.zip",
        "--report",
        "report.html",
    ]
    subprocess.run(compare, cwd=folder, check=True)

    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    page = browser.new_page(viewport=dict(width=1100, height=1400))
    page.goto((folder / "report.html").as_uri())
    curve = page.locator("figure:has(> img)").first.bounding_box()
    page.set_viewport_size(dict(width=1100, height=round(curve["y"] + curve["height"]) + 20))
    page.screenshot(path=FIGURES / "report.png")

    with annotation_server(folder) as address:
        page = browser.new_page(viewport=dict(width=1280, height=720))
        page.goto(address)
        page.fill("#login input", "demo")
        page.keyboard.press("Enter")
        expect(page.locator("#stage img")).to_be_visible(timeout=20_000)
        page.wait_for_function("() => document.querySelector('#stage img').naturalWidth > 0")
        picture = PIL.Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    # 256 colours, as the scene's noise would make a large file.
    picture.quantize(method=PIL.Image.Quantize.FASTOCTREE).save(FIGURES / "annotation.png")
