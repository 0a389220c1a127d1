import base64
import io
import json
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest
from matplotlib.text import Text
from playwright.sync_api import sync_playwright

from tests.builders import box, coco, photo, seq_video, vbb, write
from widerperson import (
    Comparison,
    Detections,
    compare,
    diagnose,
    evaluate,
    read_annotations,
    statistics,
)
from widerperson.report import plotting
from widerperson.report.crops import Cropper
from widerperson.report.dataset_tables import dataset_tables
from widerperson.report.reports import detector_report

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")
NAMES = ["<script>alert(1)</script>", "=1+1", '_$\\frac{$" onload="x']


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def files(tmp_path):
    """One person is found and one missed, and there are two false alarms."""
    people = [box(10, 10, 24, 60), box(100, 10, 24, 60, image_id=2)]
    truth = coco(tmp_path / "data" / "val.json", people, images=2, size_wh=(200, 100))
    found = [box(x, 10, 24, 60, score=score) for x, score in ((10, 0.9), (150, 0.8), (22, 0.7))]
    return truth, write(tmp_path / "found.json", found)


def crops(page):
    figures = [item for section in page.sections for item in section.items]
    return {k: v for f in figures for k, v in (getattr(f, "crops", None) or {}).items()}


def test_the_page_stands_alone_and_names_stay_text(cli, files, tmp_path):
    truth, found = files
    names = [part for name in NAMES for part in ("--name", name)]
    done = cli("compare", truth, *[found] * 3, *names, "--json", "--report", tmp_path / "r.html")
    assert list(json.loads(done.out)["detectors"]) == NAMES

    page = Parsed(tmp_path / "r.html")
    assert all(name in page.text for name in NAMES)
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe"}
    attributes = [item for _, attributes in page.tags for item in attributes.items()]
    assert not any(key.startswith("on") for key, _ in attributes)
    targets = [value for key, value in attributes if key in ("src", "href")]
    assert all(target.startswith(("data:image/", "#")) for target in targets)
    for target in (target for target in targets if target.startswith("data:")):
        PIL.Image.open(io.BytesIO(base64.b64decode(target.split(",")[1]))).load()
    assert str(tmp_path) not in page.text

    folder = tmp_path / "r_files"
    stems = {s: {f.stem for f in folder.glob(f"*.{s}")} for s in ("pdf", "png", "csv", "tex")}
    assert stems["pdf"] == stems["png"] >= {"miss_rate_reasonable", "gains", "worst_misses_1_1"}
    assert stems["csv"] == stems["tex"] >= {"miss_rates", "differences", "errors", "by_height"}
    assert "\n'=1+1,50.0," in (folder / "miss_rates.csv").read_text(encoding="utf-8-sig")
    assert b"/Type3" not in (folder / "gains.pdf").read_bytes()


def test_a_crop_is_centred_on_its_error(files):
    truth, found = files
    scene = np.zeros((100, 200, 3), dtype=np.uint8)
    scene[10:70, 100:124] = 255
    PIL.Image.fromarray(scene).save(truth.parent / "photo2.jpg")
    by_kind = crops(detector_report(compare(truth, [found])))
    assert {kind: len(own) for kind, own in by_kind.items()} == dict(
        background=1, localisation=1, other=1
    )
    [missed] = by_kind["other"]
    pixels = np.array(PIL.Image.open(io.BytesIO(missed.jpeg)))
    assert (missed.label, missed.image_name) == ("60 px", "photo2.jpg")
    assert pixels[55:225, 70:130].min() > 200
    assert pixels[55:225, :50].max() < 50


def test_an_image_of_another_size_gives_no_crop_and_is_named(files, caplog):
    truth, found = files
    photo(truth.parent / "photo2.jpg", (100, 50))
    assert set(crops(detector_report(compare(truth, [found])))) == {"background", "localisation"}
    assert "photo2.jpg: the image is 100x50" in caplog.text


def test_an_unusable_image_is_named_whichever_detector_errs_in_it(files, tmp_path, caplog):
    truth, found = files
    photo(truth.parent / "photo2.jpg", (100, 50))
    people = [box(10, 10, 24, 60, score=1), box(100, 10, 24, 60, image_id=2, score=1)]
    detector_report(compare(truth, [found, write(tmp_path / "perfect.json", people)]))
    assert "photo2.jpg: the image is 100x50" in caplog.text


def test_caltech_crops_come_from_the_video(tmp_path):
    vbb(tmp_path / "annotations" / "set06" / "V000.vbb", {29: [("person", (99, 99, 41, 100))]}, 30)
    seq_video(tmp_path / "set06" / "V000.seq", 30)
    result = evaluate(tmp_path, Detections.from_images({}))
    [crop] = crops(detector_report(Comparison.of({"none": result})))["other"]
    assert PIL.Image.open(io.BytesIO(crop.jpeg)).getpixel((100, 140)) == (29, 29, 29)


@pytest.mark.parametrize("is_crowd", [True, False])
def test_a_perfect_detector_or_no_targets_still_get_a_page(cli, tmp_path, is_crowd):
    truth = coco(tmp_path / "val.json", [box(10, 10, 24, 60, iscrowd=is_crowd)])
    found = write(tmp_path / "found.json", [box(10, 10, 24, 60, score=1)])
    assert cli("eval", truth, found, "--report", tmp_path / "r.html").code == 0
    text = Parsed(tmp_path / "r.html").text
    assert ("For crops, give --images" in text) != is_crowd


def test_errors_are_printed_and_stored_when_asked_for(cli, files):
    words = " ".join(cli("eval", *files, "--errors").out.split())
    assert "false positive background 1 50.00 0.00" in words
    errors = json.loads(cli("eval", *files, "--errors-in", "small", "--json").out)["errors"]
    assert (errors["subset"], errors["misses"]["other"]["count"]) == ("small", 1)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--report", "found.json"], "must end in .html"),
        (["--name", "a"], "once for each of the 2"),
        (["--name", "a", "--name", "a"], "all different"),
        (["--resamples", "5"], "100 to 100,000"),
        (["--errors-in", "easy"], "No subset is named"),
    ],
)
def test_a_wrong_option_is_refused_before_any_output(cli, files, extra, message):
    done = cli("compare", files[0], files[1], files[1], *extra)
    assert (done.code, done.out) == (1, "")
    assert message in done.err


def test_with_few_images_an_interval_that_excludes_0_is_not_said_to_include_it(cli, tmp_path):
    people = [box(10, 10, 24, 60, image_id=number) for number in range(1, 11)]
    truth = coco(tmp_path / "val.json", people, images=10)
    some, every = (
        write(tmp_path / f"{count}.json", [each | dict(score=1) for each in people[:count]])
        for count in (2, 10)
    )
    words = " ".join(cli("compare", truth, some, every).out.split())
    assert "B - A 95% interval p better" in words
    assert "all 2 10 -80.00 -100.00 to -50.00 - not tested" in words
    assert "A test needs 20 images, and this split has 10." in words
    assert "includes 0" not in words


@pytest.mark.parametrize(("is_video", "shown"), [(True, 2), (False, 8)])
def test_an_error_that_repeats_in_a_video_is_shown_once(tmp_path, is_video, shown):
    """Two people walk by and are missed, and two false boxes drift along under them."""
    steps = [(frame, x + 10 * frame) for frame in range(1, 9) for x in (0, 150)]
    people = [box(x, 10, 24, 60, image_id=frame) for frame, x in steps]
    truth = read_annotations(coco(tmp_path / "val.json", people, images=8, size_wh=(300, 200)))
    images = [
        replace(image, video=1) if is_video else replace(image, origin=image.id)
        for image in truth.images
    ]
    found = [box(x, 120, 24, 60, image_id=frame, score=1 / frame) for frame, x in steps]
    result = evaluate(replace(truth, images=tuple(images)), write(tmp_path / "found.json", found))
    cropper = Cropper(diagnose(result))
    assert len(cropper.misses("a").crops["other"]) == shown
    assert len(cropper.false_positives("a").crops["background"]) == shown


def test_saved_crops_have_their_image_score_and_key(files, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        plotting, "letter", lambda canvas: drawn.extend(t.get_text() for t in canvas.findobj(Text))
    )
    Cropper(diagnose(evaluate(*files))).false_positives("ours")
    assert "score 0.8\nphoto1.jpg" in drawn
    assert "ours: the highest-scoring false positives, in red. Green: t" in drawn[-1]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_long_names_push_no_score_out_of_view(files):
    names = [f"faster_rcnn_r50_fpn_{n}x_widerperson_baseline_with_more_epochs" for n in range(3)]
    page = detector_report(compare(files[0], dict.fromkeys(names, files[1])))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        tab = browser.new_page(viewport=dict(width=1280, height=800))
        tab.set_content(page.render())
        hidden = tab.locator("html, .scroll").evaluate_all(
            "parts => parts.map(part => part.scrollWidth - part.clientWidth)"
        )
    assert hidden == [0] * 8


def test_the_note_on_the_papers_table_is_for_widerpersons_training_set_alone(scenes):
    mine = statistics(scenes, split="train")
    theirs = replace(mine, persons_by_image=np.ones(8000), heights_px=np.ones(236_073))
    assert mine.format == "widerperson"
    assert dataset_tables({"mine": mine})[-1].note == ""
    assert "shifted by a row" in dataset_tables({"mine": mine, "theirs": theirs})[-1].note
