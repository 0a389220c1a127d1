"""`profile` and `validate`, and the paper's tables from them."""

import json

import numpy as np
import pytest

from rawlight import Profile, Sensor
from tests.builders import box, write
from tests.experiments.light.posts import BLIND_E, POST, WHITE_E, find_posts, write_posts
from tests.rawlight.cameras import dng, expose
from widerperson import InputError, read_annotations
from widerperson.data import Role
from widerperson.experiments import light
from widerperson.experiments.light.validating import REAL

SENSORS = {100: Sensor(0.25, 1.2, 512, 16383), 3200: Sensor(8, 9.6, 512, 16383)}
PROFILE = Profile(
    by_iso={
        iso: dict(gain_dn_per_e=each.gain_dn_per_e, read_noise_dn=each.read_noise_dn)
        for iso, each in SENSORS.items()
    }
)


def test_intervals_have_equal_true_positives_and_the_dark_misses_fall_in_the_first(tmp_path):
    def with_a_false_alarm(images):
        """In the black corner, of 4 px², and the best of all."""
        return [[*rows, [0, 0, 2, 2, 1]] for rows in find_posts(images)]

    root = write_posts(tmp_path, [50, 60, 120, 140, 160, 180, 200, 255])
    result = light.profile(
        with_a_false_alarm, root, sensor="generic", intervals=3, work_dir=tmp_path
    )
    intervals = result.intervals["electrons"]
    assert [(i.targets, i.true_positives) for i in intervals] == [(4, 2), (2, 2), (2, 2)]
    assert intervals[0].low < BLIND_E < intervals[0].high
    assert intervals[-1].high == pytest.approx(WHITE_E, rel=1e-3)
    # Eight false alarms come before two hits of four: a precision of 0.2, at 51 of 101 points.
    assert [i.scores["mAP"].value for i in intervals] == pytest.approx([20 * 51 / 101, 100, 100])
    assert len(result.intervals["area_px2"]) == 1
    assert "only 1 of the 3 bins" in result.notes[-1]
    assert sum(json.loads((tmp_path / "profile.json").read_text())["histogram"]["real"]) == 8
    assert (tmp_path / "profile_files" / "by_electrons.csv").exists()


def test_a_detector_that_finds_nobody_has_no_profile(tmp_path):
    with pytest.raises(InputError, match="No detection fits"):
        light.profile(find_posts, write_posts(tmp_path, [50]), sensor="generic", work_dir=tmp_path)


@pytest.fixture(scope="module")
def day_and_night(tmp_path_factory):
    """Frames drawn straight from the sensor model, by code that is not rawlight's."""
    root, rng, images = tmp_path_factory.mktemp("frames"), np.random.default_rng(0), []
    for number in range(21):
        is_day = number < 9
        level = rng.uniform(8000, 20_000) if is_day else np.exp(rng.uniform(3, 6))
        light = level * np.tile(np.linspace(0.7, 1.3, 8).repeat(32), (256, 1))
        iso = 100 if is_day else 3200
        dng(root / f"{number}.dng", expose(light, rng, SENSORS[iso]), iso=iso)
        tag = "normal_light" if is_day else "low_light"
        images.append(dict(id=number, file_name=f"{number}.dng", tag=[tag]))
    boxes = [box(16, 8, 24, 48, image_id=image["id"]) for image in images]
    return write(root / "val.json", dict(images=images, annotations=boxes))


def test_noise_aware_variants_have_the_real_noise_and_plain_scaling_does_not(
    day_and_night, tmp_path
):
    def in_noise(images):
        """Finds the post only where there is noise, as there is in the real dark frames."""
        return [
            [[*POST, 1]] * bool(i[:, :28, 1].std() > 0.025 * i[:, :28, 1].mean()) for i in images
        ]

    result = light.validate(in_noise, day_and_night, sensor=PROFILE, work_dir=tmp_path)
    ratios = {name: each.noise_ratio.value for name, each in result.variants.items()}
    assert ratios["noise-aware"] == pytest.approx(1, abs=0.02)
    assert ratios["noise-aware-gain"] == pytest.approx(1, abs=0.05)
    assert max(ratios["plain"], ratios["plain-gain"]) < 0.5

    assert result.variants[REAL].by_run["mAP"] == pytest.approx([100] * 3)
    assert result.variants["noise-aware"].gaps["mAP"].value == pytest.approx(0)
    assert result.variants["plain-gain"].gaps["mAP"].value == pytest.approx(-100)

    pairs = json.loads((tmp_path / "validate.json").read_text())["pairs"]
    assert [pair["run"] for pair in pairs] == [0, 0, 1, 1, 2, 2]  # pools of 4 are enough for 2
    assert len({pair[role]["image_id"] for pair in pairs for role in ("source", "partner")}) == 12
    assert "runs of 2 only, not 500" in result.notes[0]


def test_validation_needs_raw_frames_with_tags(day_and_night, tmp_path):
    with pytest.raises(InputError, match="has photos"):
        light.validate(find_posts, write_posts(tmp_path, [200]), sensor="generic")
    with pytest.raises(InputError, match='in 0 frames with "tag": \\["low_light"\\]'):
        light.validate(find_posts, day_and_night, sensor=PROFILE, tags=["normal_light"])


def test_a_dry_run_of_the_light_tables_lists_four_studies_and_all_that_is_missing(cli):
    names = [f"light-table{number}" for number in range(1, 7)]
    listed = json.loads(cli("reproduce", *names, "--dry-run", "--json").out)
    assert [job["state"] for job in listed["jobs"]] == ["lacks data"] * 4
    assert [line.split(":")[0] for line in listed["missing"]] == [
        f"aodraw {what}" for what in ("test_slices", "checkpoint", "sensor")
    ]
    assert "--data-root aodraw=DIR" in cli("reproduce", "light-table2").err


def test_the_light_tables_stand_beside_the_papers(cli, aodraw, trained, tmp_path, monkeypatch):
    """With a stand-in for the network, which finds the truth of every slice in any light."""
    truth = read_annotations(aodraw)
    truth = truth.of_rows(truth.roles == Role.PERSON)
    rows = dict(zip((i.file_name for i in truth.images), truth.rows_by_image(), strict=True))

    class Oracle(light.detectors.FunctionDetector):
        sees_mosaics = True

        def prepare(self, frame):
            boxes = truth.boxes_xyxy[rows[frame.source.split("/")[-1]]]
            return np.column_stack([boxes, np.ones(len(boxes))])

    monkeypatch.setattr(light.runner, "load_detector", lambda *_: Oracle(lambda batch: batch, None))
    monkeypatch.setattr(light.runner.StudyRunner, "save", lambda *_: None)
    monkeypatch.setattr(light.sweeping.run, "sweep_page", lambda *_: None)
    monkeypatch.setattr(light.profiling, "profile_page", lambda *_: None)
    monkeypatch.setattr(light.validating, "validation_page", lambda *_: None)
    monkeypatch.setattr(light.sweeping.run, "person_strip", lambda *_: None)
    given = ("--checkpoint", trained.folder / "final.pth", "--sensor", aodraw / "sensor.yaml")
    places = ("--data-root", f"aodraw={aodraw}", "--work-dir", tmp_path, "--shorten", 0.004)
    done = cli("reproduce", *(f"light-table{n}" for n in range(1, 7)), *given, *places, "--json")
    plans = json.loads(done.out)["plans"]
    beside = [
        sum(bool(row["paper"]) for row in plans[f"light-table{n}"]["rows"]) for n in (2, 3, 5, 6)
    ]
    assert beside == [27, 3, 29, 5]
    level = plans["light-table2"]["rows"][14]
    assert (level["ours"]["label"], level["paper"]["label"]) == ("101", "101")
    assert level["paper"]["ap_percent"] == dict(
        mAP=23, AP50=44, AP60=39, AP70=30, AP75=22, AP80=14, AP90=2
    )
    assert level["ours"]["ap_percent"]["mAP"] == pytest.approx(100)
    for name in plans:
        table = (tmp_path / f"{name}_files" / f"{name.replace('-', '_')}.md").read_text()
        assert "Not comparable with the paper" in table
        assert "not the authors" in table
