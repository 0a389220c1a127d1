import base64
import io
import json
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest

from tests.builders import box, coco, photo, seq_video, vbb, write
from widerperson import Comparison, Detections, compare, evaluate
from widerperson.report.reports import detector_report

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
